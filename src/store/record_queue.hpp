// Usage records on their way to the disk. Pure; the caller serialises access.
#pragma once

#include <string>
#include <vector>

#include "core/string_map.hpp"
#include "core/usage_record.hpp"

namespace tokenweir {

// Requests that take no hold cost their sender nothing, so a flood of them is folded: like records become
// one, with a `count`. Sums stay exact.
class RecordQueue {
 public:
  // Each second a tenant has this many records of their own, and as many folded ones. Beyond those, records
  // are folded without the names that a client can choose: the user, model, task, tool and limits.
  static constexpr int records_per_second = 20;

  void add(UsageRecord&& record) { records_.push_back(std::move(record)); }
  // With `crowded`, no tenant has any allowance.
  void add_or_fold(UsageRecord&& record, Time now, bool crowded);

  // Lets the next `take` have the folded records. Until then they go on gathering.
  void end_folds();
  // Appends to `out`, whose buffer it reuses if that is empty.
  void take(std::vector<UsageRecord>& out);

  std::size_t size() const { return records_.size() + folds_.size(); }

 private:
  bool join_fold(const UsageRecord& record);

  std::vector<UsageRecord> records_;
  StableStringMap<UsageRecord> folds_;  // By all that makes records alike.
  StringMap<int> made_this_second_;     // By tenant.
  Time second_ends_;
  std::string likeness_;  // Of the record that join_fold saw last.
};

}  // namespace tokenweir
