// Questions about past usage, and their answers. Plain values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/time.hpp"
#include "core/usage.hpp"
#include "core/usage_record.hpp"

namespace tokenweir {

// The names are public: they are the filters and the values of `group_by`.
enum class Dimension {
  tenant,
  project,
  key,
  user,
  model,
  day,
  hour,
  task,
  tool,
  error_code,
  limit_name,
  shadow_limit
};

inline constexpr std::size_t dimension_count = static_cast<std::size_t>(Dimension::shadow_limit) + 1;

constexpr bool is_time(Dimension dimension) {
  return dimension == Dimension::day || dimension == Dimension::hour;
}

std::string_view name_of(Dimension dimension);
std::optional<Dimension> dimension_named(std::string_view name);

// `last` is the enumeration's last value.
template <auto last>
std::optional<decltype(last)> named_up_to(std::string_view name) {
  for (int number = 0; number <= static_cast<int>(last); ++number) {
    if (const auto value = static_cast<decltype(last)>(number); name_of(value) == name) return value;
  }
  return std::nullopt;
}

// All but `name` put the largest or latest first.
enum class GroupOrder { name, cost_usd, requests, refused, recent };

std::optional<GroupOrder> group_order_named(std::string_view name);

struct UsageQuery {
  static constexpr std::size_t max_groups = 250'000;

  std::optional<Time> from;                  // Inclusive.
  std::optional<Time> to;                    // Exclusive.
  std::map<Dimension, std::string> filters;  // A task includes its children.
  std::vector<Dimension> group_by;
  std::set<Dimension> having;  // Only records that have a value for each of these.
  GroupOrder order = GroupOrder::name;
  std::size_t most_groups = 10'000;

  // These three are only for listing records.
  std::optional<std::string> request_id;
  std::optional<Outcome> outcome;
  bool newest_first = false;

  // Whether every record that matches has a value there.
  bool demands(Dimension dimension) const;
  bool mentions(Dimension dimension) const;
};

struct UsageTotals {
  std::int64_t requests = 0;  // Those that were admitted, or answered from an earlier answer.
  std::int64_t refused = 0;
  std::int64_t estimated = 0;  // Attempts whose charge is an estimate.
  TokenUsage usage;
  NanoUsd cost;       // Includes `recovered` and `adjusted`.
  NanoUsd recovered;  // What was charged because the gateway died.
  // Of requests that are running now, and match the query.
  NanoUsd held;
  std::int64_t in_flight = 0;

  std::int64_t retries = 0;  // Attempts after a request's first.
  std::int64_t refused_retries = 0;
  std::int64_t tool_calls = 0;
  std::int64_t tool_units = 0;
  std::int64_t cache_hits = 0;  // Exact and semantic.
  std::int64_t replays = 0;     // For an idempotency key.
  NanoUsd saved;                // By those two.
  NanoUsd adjusted;             // By operators.

  bool operator==(const UsageTotals&) const = default;
};

struct UsageReport {
  struct Group {
    std::vector<std::string> values;  // In the order of `group_by`. Days and hours are in UTC.
    UsageTotals totals;
    // When its earliest and its latest request arrived.
    Time first = Time::max();
    Time last = Time::min();

    bool operator==(const Group&) const = default;
  };

  UsageTotals totals;
  std::vector<Group> groups;  // In the query's order; empty without `group_by`.
  bool truncated = false;     // There were too many groups to list. The totals are still whole.
};

}  // namespace tokenweir
