#include "admin/usage_json.hpp"

#include <algorithm>

#include <absl/strings/str_split.h>

#include "core/json_object.hpp"

namespace tokenweir {
namespace {

constexpr std::string_view dimensions = "tenant, project, key, user, model and day";

std::optional<std::string> set_groups(UsageQuery& query, std::string_view names) {
  for (const std::string& name : std::vector<std::string>(absl::StrSplit(std::string{names}, ','))) {
    const auto dimension = dimension_named(name);
    if (!dimension) return fmt::format("cannot group by \"{}\"; choose from {}", printable(name), dimensions);
    if (std::ranges::count(query.group_by, *dimension) == 0) query.group_by.push_back(*dimension);
  }
  return std::nullopt;
}

void add_totals(JsonObject& json, const UsageTotals& totals, bool live) {
  json.number("requests", totals.requests)
      .number("refused", totals.refused)
      .number("input_tokens", totals.usage.input.n)
      .number("output_tokens", totals.usage.output.n)
      .text("cost_usd", usd_digits(totals.cost));
  if (live) json.text("held_usd", usd_digits(totals.held)).number("in_flight", totals.in_flight);
  json.number("cached_input_tokens", totals.usage.cached_input.n)
      .number("reasoning_tokens", totals.usage.reasoning.n)
      .number("estimated", totals.estimated)
      .text("recovered_usd", usd_digits(totals.recovered));
}

template <class Item, class Describe>
std::string array_of(const std::vector<Item>& items, Describe describe) {
  std::string array = "[";
  for (const Item& item : items) {
    if (array.size() > 1) array += ',';
    JsonObject json{array};
    describe(json, item);
    json.close();
  }
  return array += ']';
}

void describe_counter(JsonObject& json, const CounterView& view) {
  const Counter& counter = view.counter;
  const Limit& limit = counter.limit();
  const auto add_amount = [&](std::string_view name, std::int64_t amount) {
    limit.meter == Meter::spend ? json.text(name, usd_digits(NanoUsd{amount})) : json.number(name, amount);
  };
  const auto add_text_or_null = [&](std::string_view name, std::string_view text) {
    text.empty() ? json.raw(name, "null") : json.text(name, text);
  };
  json.text("scope", name_of(view.owner.scope)).text("name", view.owner.name);
  add_text_or_null("model", view.owner.model);
  json.text("meter", name_of(limit.meter));
  add_text_or_null("period", name_of(limit.period));
  json.text("shape", name_of(limit.shape));
  add_amount("limit", limit.capacity);
  add_amount("used", counter.used());
  add_amount("held", counter.held());
  add_amount("remaining", counter.remaining());
  const bool resets = limit.shape == Shape::window && counter.window().end != never;
  add_text_or_null("resets_at", resets ? time_text(counter.window().end) : "");
}

}  // namespace

std::optional<std::string> set_usage_parameter(UsageQuery& query, std::string_view name,
                                               std::string_view value) {
  if (name == "group_by") return set_groups(query, value);
  if (name == "from" || name == "to") {
    auto& time = name == "from" ? query.from : query.to;
    time = parse_time(value);
    if (time) return std::nullopt;
    return fmt::format(
        "`{}` must be a UTC date such as 2027-03-01 or a time such as 2027-03-01T09:00:00Z, not \"{}\"", name,
        printable(value));
  }
  const auto dimension = dimension_named(name);
  if (!dimension) {
    return fmt::format("unknown parameter \"{}\"; the filters are {}", printable(name), dimensions);
  }
  if (*dimension == Dimension::day && (value.size() != std::size("2027-03-01") - 1 || !parse_time(value))) {
    return fmt::format("`day` must be a UTC date such as 2027-03-01, not \"{}\"", printable(value));
  }
  if (query.filters.emplace(*dimension, value).second) return std::nullopt;
  return fmt::format("`{}` is given twice", name);
}

std::string usage_json(const UsageQuery& query, const UsageReport& report, bool live) {
  std::string text;
  JsonObject json{text};
  add_totals(json, report.totals, live);
  if (!query.group_by.empty()) {
    json.raw("groups", array_of(report.groups, [&](JsonObject& item, const UsageReport::Group& group) {
               for (std::size_t index = 0; index < query.group_by.size(); ++index) {
                 item.text(name_of(query.group_by[index]), group.values[index]);
               }
               add_totals(item, group.totals, live);
             }));
    json.flag("truncated", report.truncated);
  }
  json.close();
  return text;
}

std::string counters_json(const std::vector<CounterView>& counters) {
  return R"({"counters":)" + array_of(counters, describe_counter) + "}";
}

}  // namespace tokenweir
