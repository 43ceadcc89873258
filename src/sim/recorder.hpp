// Builds the record of a run. Pure.
#pragma once

#include "sim/run.hpp"

namespace tokenweir::sim {

class Recorder {
 public:
  // The trace must outlive it.
  Recorder(const Trace& trace, ProgressSink progress);

  // Each gives an index into `Run::causes`.
  std::uint32_t cause(std::string_view text);
  std::uint32_t cause(LimitName limit, const Sender& sender);
  std::uint32_t cause(const Refusal& refusal, const Sender& sender);
  const std::string& cause_text(std::uint32_t cause) const { return run_.causes[cause]; }

  // `last` says that the client will not try again.
  void add(const Attempt& attempt, bool last);
  // Samples the engines at every moment that is due before `next`. Requires that nothing happens until then.
  void sample_until(Time next, const std::vector<Replica>& fleet);
  Run finish(Time now, std::vector<Replica>& fleet) &&;

 private:
  const Trace& trace_;
  ProgressSink progress_;
  Run run_;
  StringMap<std::uint32_t> causes_;
  std::size_t ended_ = 0;
  Duration sample_interval_ = 10ms;
};

}  // namespace tokenweir::sim
