#include "store/usage_tally.hpp"

#include <utility>

namespace tokenweir {
namespace {

std::string day_of(Time time) { return time_text(time).substr(0, std::string_view{"2027-02-28"}.size()); }

// Requires a dimension other than `day`.
std::string_view label(const UsageLabels& labels, Dimension dimension) {
  switch (dimension) {
    case Dimension::tenant:
      return labels.tenant;
    case Dimension::project:
      return labels.project;
    case Dimension::key:
      return labels.key;
    case Dimension::user:
      return labels.user;
    default:
      return labels.model;
  }
}

}  // namespace

UsageLabels labels_of(const UsageRecord& record) {
  return {record.time, record.tenant, record.project, record.key, record.user, record.model};
}

UsageTotals totals_of(const UsageRecord& record) {
  return {.requests = record.counts_as_request() ? record.count : 0,
          .refused = record.outcome == Outcome::refused ? record.count : 0,
          .estimated = record.basis == Basis::estimated ? record.count : 0,
          .usage = record.usage,
          .cost = record.cost,
          .recovered = record.basis == Basis::recovered ? record.cost : NanoUsd{}};
}

TokenUsage& operator+=(TokenUsage& sum, const TokenUsage& more) {
  sum.input += more.input;
  sum.output += more.output;
  sum.cached_input += more.cached_input;
  sum.cache_write += more.cache_write;
  sum.cache_write_1h += more.cache_write_1h;
  sum.reasoning += more.reasoning;
  sum.audio_input += more.audio_input;
  sum.audio_output += more.audio_output;
  return sum;
}

UsageTotals& operator+=(UsageTotals& sum, const UsageTotals& more) {
  for (const auto count :
       {&UsageTotals::requests, &UsageTotals::refused, &UsageTotals::estimated, &UsageTotals::in_flight}) {
    sum.*count = saturate(Wide{sum.*count} + more.*count);
  }
  sum.usage += more.usage;
  sum.cost += more.cost;
  sum.recovered += more.recovered;
  sum.held += more.held;
  return sum;
}

TimeSpan span_of(const UsageQuery& query) {
  // Wider than any date, with room left to round to an hour.
  constexpr Time earliest{Duration{-largest_amount}};
  constexpr Time latest{Duration{largest_amount}};
  const TimeSpan span{std::clamp(query.from.value_or(earliest), earliest, latest),
                      std::clamp(query.to.value_or(latest), earliest, latest)};
  const auto day = query.filters.find(Dimension::day);
  if (day == query.filters.end()) return span;
  const auto start = parse_time(day->second);
  if (!start || day_of(*start) != day->second) return {};
  return {std::max(span.from, *start), std::min<Time>(span.to, *start + 24h)};
}

UsageTally::UsageTally(UsageQuery query, std::size_t max_groups)
    : query_{std::move(query)},
      span_{span_of(query_)},
      max_groups_{max_groups},
      values_(query_.group_by.size()) {}

bool UsageTally::matches(const UsageLabels& labels) const {
  return labels.time >= span_.from && labels.time < span_.to &&
         std::all_of(
             query_.filters.begin(), query_.filters.end(),
             [&](const auto& filter) {
               return filter.first == Dimension::day || label(labels, filter.first) == filter.second;
             });
}

void UsageTally::add(const UsageLabels& labels, const UsageTotals& totals) {
  if (!matches(labels)) return;
  totals_ += totals;
  if (values_.empty()) return;
  for (std::size_t index = 0; index < values_.size(); ++index) {
    if (const Dimension dimension = query_.group_by[index]; dimension == Dimension::day) {
      values_[index] = day_of(labels.time);
    } else {
      values_[index] = label(labels, dimension);
    }
  }
  groups_[values_] += totals;
  if (groups_.size() > max_groups_) {
    groups_.erase(std::prev(groups_.end()));
    truncated_ = true;
  }
}

UsageReport UsageTally::report() const {
  UsageReport report{.totals = totals_, .truncated = truncated_};
  for (const auto& [values, totals] : groups_) report.groups.push_back({values, totals});
  return report;
}

}  // namespace tokenweir
