// Which field goes in which column of the usage tables, said once for writing and for reading.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/usage_record.hpp"
#include "store/usage_query.hpp"

namespace tokenweir {

// The values of usage_hours.users.
inline constexpr std::string_view no_user = "none";
inline constexpr std::string_view each_user = "each";
inline constexpr std::string_view all_users = "all";

// Each of these calls visit(column, field), and takes a value that is const or not.

void visit_token_columns(auto& usage, auto visit) {
  visit("input_tokens", usage.input.n);
  visit("output_tokens", usage.output.n);
  visit("cached_input_tokens", usage.cached_input.n);
  visit("cache_write_tokens", usage.cache_write.n);
  visit("cache_write_1h_tokens", usage.cache_write_1h.n);
  visit("reasoning_tokens", usage.reasoning.n);
  visit("audio_input_tokens", usage.audio_input.n);
  visit("audio_output_tokens", usage.audio_output.n);
}

void visit_record_columns(auto& record, auto visit) {
  visit("time_us", record.time);
  visit("request_id", record.request_id);
  visit("attempt", record.attempt);
  visit("count", record.count);
  visit("tenant", record.tenant);
  visit("project", record.project);
  visit("key", record.key);
  visit("user", record.user);
  visit("route", record.route);
  visit("model", record.model);
  visit("upstream", record.upstream);
  visit("status", record.status);
  visit("outcome", record.outcome);
  visit("error_code", record.error_code);
  visit("limit_name", record.limit);
  visit("shadow_limit_name", record.shadow_limit);
  visit("stream", record.stream);
  visit("choices", record.choices);
  visit("counted_input_tokens", record.counted_input);
  visit("requested_output_tokens", record.requested_output);
  visit("output_cap", record.output_cap);
  visit("basis", record.basis);
  visit_token_columns(record.usage, visit);
  visit("service_tier", record.service_tier);
  visit("hosted_tool_calls", record.hosted_tool_calls);
  visit("weighted_tokens", record.weighted_tokens);
  visit("held_nano_usd", record.held.n);
  visit("cost_nano_usd", record.cost.n);
  visit("queue_us", record.queued);
  visit("first_token_us", record.first_token);
  visit("duration_us", record.duration);
}

void visit_totals_columns(auto& totals, auto visit) {
  visit("requests", totals.requests);
  visit("refused", totals.refused);
  visit("estimated", totals.estimated);
  visit_token_columns(totals.usage, visit);
  visit("cost_nano_usd", totals.cost.n);
  visit("recovered_nano_usd", totals.recovered.n);
}

inline std::vector<std::string_view> record_columns() {
  std::vector<std::string_view> names;
  const UsageRecord any;
  visit_record_columns(any, [&](std::string_view name, const auto&) { names.push_back(name); });
  return names;
}

inline std::vector<std::string_view> totals_columns() {
  std::vector<std::string_view> names;
  const UsageTotals any;
  visit_totals_columns(any, [&](std::string_view name, const auto&) { names.push_back(name); });
  return names;
}

// ", a, b, c", to follow other columns.
inline std::string and_columns(const std::vector<std::string_view>& names) {
  std::string list;
  for (const std::string_view name : names) list.append(", ").append(name);
  return list;
}

}  // namespace tokenweir
