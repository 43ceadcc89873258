// Usage questions and answers as the admin API and the command line spell them. Pure.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "store/ledger.hpp"
#include "store/usage_query.hpp"

namespace tokenweir {

// Applies `from`, `to`, `group_by` or a filter to the query. Says what is wrong, if anything is.
std::optional<std::string> set_usage_parameter(UsageQuery& query, std::string_view name,
                                               std::string_view value);

// `live` adds what only a running gateway knows: what is held and in flight.
std::string usage_json(const UsageQuery& query, const UsageReport& report, bool live);

std::string counters_json(const std::vector<CounterView>& counters);

}  // namespace tokenweir
