// Plays a trace through the real scheduler and the engine models, in virtual time. Pure.
#pragma once

#include <functional>

#include "admission/abuse/risk.hpp"
#include "core/usage_record.hpp"
#include "sim/fleet.hpp"
#include "sim/gate.hpp"

namespace tokenweir::sim {

// One sending of a request; a client that retries makes several.
struct Attempt {
  Time arrived;
  Duration waited{};                    // In the gateway's queue.
  std::optional<Duration> first_token;  // From arrival.
  Duration duration{};
  Tokens generated;
  Tokens cached;  // Of its input.
  Tokens output_cap;
  NanoUsd cost;
  std::uint32_t request = 0;
  std::uint32_t cause = 0;   // Why it was refused or cut: an index into `Run::causes`, or 0.
  std::uint32_t shadow = 0;  // Likewise, a shadow limit that would have refused it.
  Outcome outcome = Outcome::completed;
  std::optional<ErrorCode> error;
  bool admitted = false;
  bool shortened = false;  // It ended at a cap that was not the client's own.
};

// Of all engines together.
struct LoadSample {
  Time time;
  EngineLoad load;
};

// A tenant or key that abuse detection flagged.
struct Suspect {
  abuse::Risk worst;  // At its gravest level and highest score.
  Time flagged;
};

struct Run {
  Time start;
  Time end;
  std::vector<Attempt> attempts;  // In the order in which they ended.
  std::vector<std::string> causes{""};
  std::vector<EngineResult> engines;
  std::vector<LoadSample> samples;  // A few hundred, evenly spaced.
  std::vector<Suspect> suspects;    // By name.
};

// Told now and then what share of the requests has ended.
using ProgressSink = std::function<void(double share)>;

// Requires a trace with a request in it, and a fleet made from the gate's policy.
Run play(const Trace& trace, const Gate& gate, std::vector<Replica> fleet, const ProgressSink& progress = {});

}  // namespace tokenweir::sim
