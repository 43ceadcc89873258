// Questions about past usage, and their answers. Plain values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/time.hpp"
#include "core/usage.hpp"

namespace tokenweir {

// The names are public: they are the filters and the values of `group_by`.
enum class Dimension { tenant, project, key, user, model, day };

std::string_view name_of(Dimension dimension);
std::optional<Dimension> dimension_named(std::string_view name);

struct UsageQuery {
  std::optional<Time> from;  // Inclusive.
  std::optional<Time> to;    // Exclusive.
  std::map<Dimension, std::string> filters;
  std::vector<Dimension> group_by;
};

struct UsageTotals {
  std::int64_t requests = 0;  // Those that were admitted.
  std::int64_t refused = 0;
  std::int64_t estimated = 0;  // Requests whose charge is an estimate.
  TokenUsage usage;
  NanoUsd cost;       // Includes `recovered`.
  NanoUsd recovered;  // What was charged because the gateway died.
  // Of requests that are running now, and match the query.
  NanoUsd held;
  std::int64_t in_flight = 0;

  bool operator==(const UsageTotals&) const = default;
};

struct UsageReport {
  struct Group {
    std::vector<std::string> values;  // In the order of `group_by`. A day is a UTC date.
    UsageTotals totals;

    bool operator==(const Group&) const = default;
  };

  UsageTotals totals;
  std::vector<Group> groups;  // Sorted by their values; empty without `group_by`.
  bool truncated = false;     // There were too many groups to list. The totals are still whole.
};

}  // namespace tokenweir
