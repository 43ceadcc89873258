#include "store/usage_tally.hpp"

#include <utility>

namespace tokenweir {
namespace {

// Requires a dimension that is not a time.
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
    case Dimension::task:
      return labels.task;
    case Dimension::tool:
      return labels.tool;
    case Dimension::error_code:
      return labels.error_code;
    case Dimension::limit_name:
      return labels.limit;
    case Dimension::shadow_limit:
      return labels.shadow_limit;
    default:
      return labels.model;
  }
}

bool is_in_task(std::string_view name, std::string_view task) {
  return name == task || (!task.empty() && name.starts_with(task) && name[task.size()] == '/');
}

// A retry that was given up while it waited was never sent.
bool was_sent(const UsageRecord& record) {
  return record.basis != Basis::none || record.outcome == Outcome::upstream_error ||
         record.outcome == Outcome::upstream_timeout;
}

std::int64_t rank_of(const UsageReport::Group& group, GroupOrder order) {
  switch (order) {
    case GroupOrder::cost_usd:
      return group.totals.cost.n;
    case GroupOrder::requests:
      return group.totals.requests;
    case GroupOrder::refused:
      return group.totals.refused;
    case GroupOrder::recent:
      return group.last.time_since_epoch().count();
    default:
      return 0;
  }
}

}  // namespace

UsageLabels labels_of(const UsageRecord& record) {
  return {record.time, record.tenant, record.project,    record.key,   record.user,        record.model,
          record.task, record.tool,   record.error_code, record.limit, record.shadow_limit};
}

UsageTotals totals_of(const UsageRecord& record) {
  const auto count_if = [&](bool condition) { return condition ? record.count : 0; };
  const bool refused = record.outcome == Outcome::refused;
  return {.requests = count_if(record.counts_as_request()),
          .refused = count_if(refused && !record.retry),
          .estimated = count_if(record.basis == Basis::estimated),
          .usage = record.usage,
          .cost = record.cost,
          .recovered = record.basis == Basis::recovered ? record.cost : NanoUsd{},
          .retries = count_if(record.retry && was_sent(record)),
          .refused_retries = count_if(record.retry && refused),
          .tool_calls = record.tool_calls,
          .tool_units = record.tool_units,
          .cache_hits = count_if(record.reuse == Reuse::hit || record.reuse == Reuse::semantic),
          .replays = count_if(record.reuse == Reuse::replayed),
          .saved = record.saved,
          .adjusted = record.basis == Basis::adjusted ? record.cost : NanoUsd{}};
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
       {&UsageTotals::requests, &UsageTotals::refused, &UsageTotals::estimated, &UsageTotals::in_flight,
        &UsageTotals::retries, &UsageTotals::refused_retries, &UsageTotals::tool_calls,
        &UsageTotals::tool_units, &UsageTotals::cache_hits, &UsageTotals::replays}) {
    sum.*count = saturate(Wide{sum.*count} + more.*count);
  }
  sum.usage += more.usage;
  sum.cost += more.cost;
  sum.recovered += more.recovered;
  sum.held += more.held;
  sum.saved += more.saved;
  sum.adjusted += more.adjusted;
  return sum;
}

TimeSpan span_of(const UsageQuery& query) {
  // Wider than any date, with room left to round to an hour.
  constexpr Time earliest{Duration{-largest_amount}};
  constexpr Time latest{Duration{largest_amount}};
  TimeSpan span{std::clamp(query.from.value_or(earliest), earliest, latest),
                std::clamp(query.to.value_or(latest), earliest, latest)};
  for (const auto& [dimension, value] : query.filters) {
    if (!is_time(dimension)) continue;
    const auto start = parse_time(value);
    if (!start || time_label(dimension, *start) != value) return {};
    span = span.within({*start, *start + (dimension == Dimension::day ? 24h : 1h)});
  }
  return span;
}

std::string time_label(Dimension dimension, Time time) {
  std::string hour = time_text(std::chrono::floor<std::chrono::hours>(time));
  if (dimension == Dimension::day) hour.resize(std::string_view{"2027-02-28"}.size());
  return hour;
}

bool names_match(const UsageLabels& labels, const UsageQuery& query) {
  for (const auto& [dimension, value] : query.filters) {
    if (is_time(dimension)) continue;
    if (dimension == Dimension::task ? !is_in_task(labels.task, value) : label(labels, dimension) != value)
      return false;
  }
  return std::ranges::all_of(query.having, [&](Dimension dimension) {
    return is_time(dimension) || !label(labels, dimension).empty();
  });
}

UsageTally::UsageTally(UsageQuery query)
    : query_{std::move(query)}, span_{span_of(query_)}, values_(query_.group_by.size()) {}

void UsageTally::add(const UsageLabels& labels, const UsageTotals& totals, Time first, Time last) {
  if (labels.time < span_.from || labels.time >= span_.to || !names_match(labels, query_)) return;
  totals_ += totals;
  if (values_.empty()) return;
  const Time hour = std::chrono::floor<std::chrono::hours>(labels.time);
  const bool is_new_hour = std::exchange(values_time_, hour) != hour;
  for (std::size_t index = 0; index < values_.size(); ++index) {
    if (const Dimension dimension = query_.group_by[index]; !is_time(dimension)) {
      values_[index] = label(labels, dimension);
    } else if (is_new_hour) {
      values_[index] = time_label(dimension, hour);
    }
  }
  UsageReport::Group& group = groups_[values_];
  group.totals += totals;
  group.first = std::min(group.first, first);
  group.last = std::max(group.last, last);
  if (groups_.size() > (query_.order == GroupOrder::name ? query_.most_groups : UsageQuery::max_groups)) {
    groups_.erase(std::prev(groups_.end()));
    truncated_ = true;
  }
}

UsageReport UsageTally::report() const {
  std::vector<const Groups::value_type*> listed;
  listed.reserve(groups_.size());
  for (const auto& group : groups_) listed.push_back(&group);
  std::ranges::sort(listed, [&](const auto* one, const auto* other) {
    const auto by_rank = rank_of(one->second, query_.order) <=> rank_of(other->second, query_.order);
    return std::is_eq(by_rank) ? one->first < other->first : std::is_gt(by_rank);
  });
  listed.resize(std::min(listed.size(), query_.most_groups));

  UsageReport report{.totals = totals_, .truncated = truncated_ || listed.size() < groups_.size()};
  for (const auto* group : listed) report.groups.emplace_back(group->second).values = group->first;
  return report;
}

}  // namespace tokenweir
