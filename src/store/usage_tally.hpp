// Adding usage up into a report. Pure.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/usage_record.hpp"
#include "store/usage_query.hpp"

namespace tokenweir {

// Whose usage something is, and when. It views the names.
struct UsageLabels {
  Time time;
  std::string_view tenant;
  std::string_view project;
  std::string_view key;
  std::string_view user;
  std::string_view model;
};

UsageLabels labels_of(const UsageRecord& record);
UsageTotals totals_of(const UsageRecord& record);

// These saturate.
TokenUsage& operator+=(TokenUsage& sum, const TokenUsage& more);
UsageTotals& operator+=(UsageTotals& sum, const UsageTotals& more);

// From `from` up to, but not including, `to`.
struct TimeSpan {
  Time from;
  Time to;

  bool empty() const { return from >= to; }
};

// What the query's `from`, `to` and filter on the day leave.
TimeSpan span_of(const UsageQuery& query);

class UsageTally {
 public:
  static constexpr std::size_t default_max_groups = 10'000;

  // Beyond `max_groups`, those that sort last are left out; the ones listed are whole.
  explicit UsageTally(UsageQuery query, std::size_t max_groups = default_max_groups);

  const UsageQuery& query() const { return query_; }
  // These ignore what the query does not ask for.
  void add(const UsageLabels& labels, const UsageTotals& totals);
  void add(const UsageRecord& record) { add(labels_of(record), totals_of(record)); }
  UsageReport report() const;

 private:
  bool matches(const UsageLabels& labels) const;

  UsageQuery query_;
  TimeSpan span_;
  std::size_t max_groups_;
  UsageTotals totals_;
  std::map<std::vector<std::string>, UsageTotals> groups_;
  bool truncated_ = false;
  std::vector<std::string> values_;  // Scratch space.
};

}  // namespace tokenweir
