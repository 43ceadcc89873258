// Watches for abuse that stays under every limit.
#pragma once

#include <memory>
#include <optional>

#include "gateway/arrival.hpp"
#include "gateway/particulars.hpp"

namespace tokenweir {

class Context;
class Snapshot;

// Thread-safe.
class AbuseWatch {
 public:
  AbuseWatch(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  ~AbuseWatch();
  void reload(const std::shared_ptr<const Snapshot>& snapshot);

  // Throttles or blocks, before a body is read.
  std::optional<Refusal> check(const Arrival& arrival);
  void observe(const UsageRecord& record, const Particulars& particulars);
};

}  // namespace tokenweir
