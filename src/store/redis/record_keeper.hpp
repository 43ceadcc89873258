// Where the replicated ledger puts its usage records.
#pragma once

#include <cstdint>

#include "core/usage_record.hpp"

namespace tokenweir::redis {

// Thread-safe. No call blocks on I/O, or calls the ledger.
class RecordKeeper {
 public:
  virtual ~RecordKeeper() = default;

  // Of a settlement, an adjustment or a recovery; the cost of the last two may be negative.
  virtual void keep(UsageRecord record) = 0;
  // Of a request that took no hold, so that a flood of them may be folded.
  virtual void keep_or_fold(UsageRecord record) = 0;

  // False while this replica's disk can't take records. An outage of Redis does not count.
  virtual bool healthy() const = 0;
  virtual std::int64_t unwritten() const = 0;
};

}  // namespace tokenweir::redis
