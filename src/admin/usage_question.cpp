#include "admin/usage_question.hpp"

#include <algorithm>
#include <utility>

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include "core/names.hpp"
#include "core/text.hpp"
#include "store/usage_tally.hpp"

namespace tokenweir {
namespace {

using Fault = std::optional<std::string>;

// "a, b or c". `last` is the enumeration's last value.
template <class Enum>
std::string choices_up_to(Enum last) {
  std::string list;
  for (int number = 0; number < static_cast<int>(last); ++number) {
    list.append(number == 0 ? "" : ", ").append(name_of(static_cast<Enum>(number)));
  }
  return list.append(" or ").append(name_of(last));
}

std::string must_be(std::string_view name, std::string_view expected, std::string_view value) {
  return fmt::format("`{}` must be {}, not \"{}\"", name, expected, printable(value));
}

Fault add_dimensions(std::vector<Dimension>& dimensions, std::string_view verb, std::string_view names) {
  for (const std::string& name : std::vector<std::string>(absl::StrSplit(std::string{names}, ','))) {
    const auto dimension = dimension_named(name);
    if (!dimension) {
      return fmt::format("cannot {} \"{}\"; choose from {}", verb, printable(name),
                         choices_up_to(Dimension::shadow_limit));
    }
    if (std::ranges::count(dimensions, *dimension) == 0) dimensions.push_back(*dimension);
  }
  return std::nullopt;
}

}  // namespace

UsageQuestion::UsageQuestion(About about) : about{about} {
  if (about != About::shadow_limits) return;
  query.group_by = {Dimension::tenant, Dimension::shadow_limit};
  query.having = {Dimension::shadow_limit};
  query.order = GroupOrder::requests;
}

Fault UsageQuestion::set(std::string_view name, std::string_view value) {
  if (name == "from" || name == "to") {
    auto& time = name == "from" ? query.from : query.to;
    time = parse_time(value);
    if (!time)
      return must_be(name, "a UTC date such as 2027-03-01 or a time such as 2027-03-01T09:00:00Z", value);
    if (query.from && query.to && *query.from > *query.to) return "`from` is later than `to`";
  } else if (name == "format") {
    format = named_in<Format>(std::to_array<std::string_view>({"json", "csv", "jsonl"}), value);
    if (!format) return must_be(name, "json, csv or jsonl", value);
  } else if (name == "having") {
    std::vector<Dimension> dimensions;
    if (Fault fault = add_dimensions(dimensions, "ask for records having", value)) return fault;
    query.having.insert(dimensions.begin(), dimensions.end());
  } else {
    return about == About::records ? set_for_records(name, value) : set_for_groups(name, value);
  }
  return std::nullopt;
}

Fault UsageQuestion::set_for_groups(std::string_view name, std::string_view value) {
  if (name == "group_by") {
    if (!std::exchange(is_grouped_, true)) query.group_by.clear();
    return add_dimensions(query.group_by, "group by", value);
  }
  if (name == "sort") {
    const auto order = group_order_named(value);
    if (!order) return must_be(name, "name, cost_usd, requests, refused or recent", value);
    query.order = *order;
  } else if (name == "limit") {
    limit = parse_digits<std::int64_t>(value).value_or(0);
    if (*limit < 1 || std::cmp_greater(*limit, UsageQuery::max_groups))
      return must_be(name, fmt::format("from 1 to {}", UsageQuery::max_groups), value);
    query.most_groups = static_cast<std::size_t>(*limit);
  } else if (name == "request_id" || name == "outcome" || name == "order" || name == "after") {
    return fmt::format("`{}` is for records, not for totals", name);
  } else {
    return set_filter(name, value);
  }
  return std::nullopt;
}

Fault UsageQuestion::set_for_records(std::string_view name, std::string_view value) {
  if (name == "after") {
    after = parse_digits<std::int64_t>(value).value_or(-1);
    if (after < 0) return must_be(name, "the `next` of an earlier page", value);
  } else if (name == "limit") {
    limit = parse_digits<std::int64_t>(value).value_or(0);
    if (*limit < 1) return must_be(name, "a number from 1", value);
  } else if (name == "order") {
    query.newest_first = value == "newest";
    if (!query.newest_first && value != "oldest") return must_be(name, "oldest or newest", value);
  } else if (name == "request_id") {
    query.request_id = value;
  } else if (name == "outcome") {
    query.outcome = named_up_to<Outcome::recovered>(value);
    if (!query.outcome) return must_be(name, choices_up_to(Outcome::recovered), value);
  } else if (name == "group_by" || name == "sort") {
    return "records cannot be grouped, and are sorted only by `order`";
  } else {
    return set_filter(name, value);
  }
  return std::nullopt;
}

Fault UsageQuestion::set_filter(std::string_view name, std::string_view value) {
  const auto dimension = dimension_named(name);
  if (!dimension) {
    return fmt::format("unknown parameter \"{}\"; filter by {}", printable(name),
                       choices_up_to(Dimension::shadow_limit));
  }
  if (const auto time = parse_time(value);
      is_time(*dimension) && (!time || time_label(*dimension, *time) != value)) {
    return must_be(name,
                   *dimension == Dimension::day ? "a UTC date such as 2027-03-01"
                                                : "a UTC hour such as 2027-03-01T09:00:00Z",
                   value);
  }
  if (query.filters.emplace(*dimension, value).second) return std::nullopt;
  return fmt::format("`{}` is given twice", name);
}

}  // namespace tokenweir
