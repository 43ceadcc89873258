// Polls the metrics of every replica that has a `metrics_url`, and tells the ledger. Used on its loop's
// thread alone.
#pragma once

#include <memory>
#include <vector>

#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

class EngineWatch {
 public:
  EngineWatch(Context& context, std::shared_ptr<const Snapshot> snapshot);
  ~EngineWatch();

 private:
  class Poller;
  std::shared_ptr<const Snapshot> snapshot_;
  std::vector<std::unique_ptr<Poller>> pollers_;
};

}  // namespace tokenweir
