// Exports a span for each sampled call over OTLP/HTTP.
#pragma once

#include <memory>

#include "gateway/particulars.hpp"

namespace tokenweir {

class Context;
class Snapshot;

// Thread-safe.
class Tracer {
 public:
  Tracer(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  ~Tracer();
  void reload(const std::shared_ptr<const Snapshot>& snapshot);

  void observe(const UsageRecord& record, const Particulars& particulars);

 private:
  class Batch;
  std::unique_ptr<Batch> batch_;
};

}  // namespace tokenweir
