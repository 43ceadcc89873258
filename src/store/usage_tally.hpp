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
  std::string_view task;
  std::string_view tool;
  std::string_view error_code;
  std::string_view limit;
  std::string_view shadow_limit;

  auto operator<=>(const UsageLabels&) const = default;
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
  TimeSpan within(TimeSpan other) const { return {std::max(from, other.from), std::min(to, other.to)}; }
};

// What the query's `from`, `to` and filters on the day and the hour leave.
TimeSpan span_of(const UsageQuery& query);

// The value of `day` or `hour` at a time: "2027-02-28", "2027-02-28T15:00:00Z".
std::string time_label(Dimension dimension, Time time);

// Whether the names are the ones that the query asks for. It ignores the time.
bool names_match(const UsageLabels& labels, const UsageQuery& query);

class UsageTally {
 public:
  // It keeps the groups whose names come first: as many as the query lists or, if that has another order,
  // UsageQuery::max_groups. The ones listed are whole.
  explicit UsageTally(UsageQuery query);

  const UsageQuery& query() const { return query_; }
  // These ignore what the query does not ask for. A sum counts at `labels.time`, and its requests arrived
  // from `first` to `last`.
  void add(const UsageLabels& labels, const UsageTotals& totals, Time first, Time last);
  void add(const UsageLabels& labels, const UsageTotals& totals) {
    add(labels, totals, labels.time, labels.time);
  }
  void add(const UsageRecord& record) { add(labels_of(record), totals_of(record)); }
  UsageReport report() const;

 private:
  // The groups' own `values` stay empty.
  using Groups = std::map<std::vector<std::string>, UsageReport::Group>;

  UsageQuery query_;
  TimeSpan span_;
  UsageTotals totals_;
  Groups groups_;
  bool truncated_ = false;
  std::vector<std::string> values_;  // Of what was added last.
  std::optional<Time> values_time_;
};

}  // namespace tokenweir
