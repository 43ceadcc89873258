#include "admin/usage_json.hpp"

#include "admin/usage_csv.hpp"
#include "core/json_object.hpp"
#include "store/usage_columns.hpp"

namespace tokenweir {
namespace {

void add_money(JsonObject& json, std::string_view name, NanoUsd amount) {
  json.text(name, usd_digits(amount));
}
// As a number, so that a refund's sign is not taken for a formula's.
void add_money(CsvLine& line, std::string_view name, NanoUsd amount) { line.raw(name, usd_digits(amount)); }

// `out` is a JsonObject or a CsvLine.
void add_totals(auto& out, const UsageTotals& totals, bool live) {
  out.number("requests", totals.requests)
      .number("refused", totals.refused)
      .number("input_tokens", totals.usage.input.n)
      .number("output_tokens", totals.usage.output.n);
  add_money(out, "cost_usd", totals.cost);
  if (live) {
    add_money(out, "held_usd", totals.held);
    out.number("in_flight", totals.in_flight);
  }
  out.number("cached_input_tokens", totals.usage.cached_input.n)
      .number("reasoning_tokens", totals.usage.reasoning.n)
      .number("estimated", totals.estimated);
  add_money(out, "recovered_usd", totals.recovered);
  add_money(out, "adjusted_usd", totals.adjusted);
  out.number("retries", totals.retries)
      .number("refused_retries", totals.refused_retries)
      .number("tool_calls", totals.tool_calls)
      .number("tool_units", totals.tool_units)
      .number("cache_hits", totals.cache_hits)
      .number("replays", totals.replays);
  add_money(out, "saved_usd", totals.saved);
}

void add_group(auto& out, const UsageQuery& query, const UsageReport::Group& group, bool live) {
  for (std::size_t index = 0; index < query.group_by.size(); ++index) {
    out.text(name_of(query.group_by[index]), group.values[index]);
  }
  add_totals(out, group.totals, live);
  if (!query.group_by.empty())
    out.text("first_at", time_text(group.first)).text("last_at", time_text(group.last));
}

void for_each_line(const UsageQuery& query, const UsageReport& report, auto write) {
  if (query.group_by.empty()) write(UsageReport::Group{.totals = report.totals});
  for (const UsageReport::Group& group : report.groups) write(group);
}

// The names are those of `append_json`. New columns go at the end.
void write_record(CsvLine line, const UsageRecord& record) {
  const auto flag = [](bool value) { return value ? "true" : "false"; };
  line.raw("time", time_text(record.time))
      .text("request_id", record.request_id)
      .number("attempt", record.attempt)
      .raw("retry", flag(record.retry))
      .number("client_retries", record.client_retries)
      .number("count", record.count)
      .text("tenant", record.tenant)
      .text("project", record.project)
      .text("key", record.key)
      .text("user", record.user)
      .text("route", record.route)
      .text("model", record.model)
      .text("upstream", record.upstream)
      .text("fallback_from", record.fallback_from)
      .text("tool", record.tool)
      .text("task", record.task)
      .text("parent_id", record.parent_id)
      .number("status", record.status)
      .raw("outcome", name_of(record.outcome))
      .text("error_code", record.error_code)
      .text("limit", record.limit)
      .text("shadow_limit", record.shadow_limit)
      .raw("stream", flag(record.stream))
      .number("choices", record.choices)
      .number("counted_input_tokens", record.counted_input.n)
      .raw("requested_output_tokens",
           record.requested_output ? std::to_string(record.requested_output->n) : "")
      .number("output_cap", record.output_cap.n)
      .raw("basis", name_of(record.basis));
  visit_token_columns(record.usage, [&](const char* name, std::int64_t count) { line.number(name, count); });
  line.text("service_tier", record.service_tier)
      .number("hosted_tool_calls", record.hosted_tool_calls)
      .number("tool_calls", record.tool_calls)
      .number("tool_units", record.tool_units)
      .number("weighted_tokens", record.weighted_tokens)
      .raw("held_usd", usd_digits(record.held))
      .raw("cost_usd", usd_digits(record.cost))
      .raw("reuse", name_of(record.reuse))
      .raw("saved_usd", usd_digits(record.saved))
      .number("queue_ms", record.queued / 1ms)
      .raw("first_token_ms", record.first_token ? std::to_string(*record.first_token / 1ms) : "")
      .number("duration_ms", record.duration / 1ms)
      .close();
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
  json.text("scope", name_of(view.owner.scope)).text("name", view.owner.name);
  json.text_or_null("model", view.owner.model);
  json.text("meter", name_of(limit.meter));
  json.text_or_null("period", name_of(limit.period));
  json.text("shape", name_of(limit.shape));
  add_amount("limit", limit.capacity);
  add_amount("used", counter.used());
  add_amount("held", counter.held());
  add_amount("remaining", counter.remaining());
  const bool resets = limit.shape == Shape::window && counter.window().end != never;
  json.text_or_null("resets_at", resets ? time_text(counter.window().end) : "");
}

}  // namespace

std::string usage_json(const UsageQuery& query, const UsageReport& report, bool live) {
  std::string text;
  JsonObject json{text};
  add_totals(json, report.totals, live);
  if (!query.group_by.empty()) {
    json.raw("groups", array_of(report.groups, [&](JsonObject& item, const UsageReport::Group& group) {
               add_group(item, query, group, live);
             }));
    json.flag("truncated", report.truncated);
  }
  json.close();
  return text;
}

std::string usage_json_lines(const UsageQuery& query, const UsageReport& report, bool live) {
  std::string text;
  for_each_line(query, report, [&](const UsageReport::Group& group) {
    JsonObject json{text};
    add_group(json, query, group, live);
    json.close();
    text += '\n';
  });
  return text;
}

std::string usage_csv(const UsageQuery& query, const UsageReport& report, bool live) {
  std::string text;
  const auto write = [&](const UsageReport::Group& group, CsvLine::Of kind = CsvLine::Of::values) {
    CsvLine line{text, kind};
    add_group(line, query, group, live);
    line.close();
  };
  write({std::vector<std::string>(query.group_by.size()), {}, Time{}, Time{}}, CsvLine::Of::names);
  for_each_line(query, report, write);
  return text;
}

std::string record_csv_header() {
  std::string text;
  write_record(CsvLine{text, CsvLine::Of::names}, {});
  return text;
}

void append_record_csv(std::string& out, const UsageRecord& record) { write_record(CsvLine{out}, record); }

std::string counters_json(const std::vector<CounterView>& counters) {
  return R"({"counters":)" + array_of(counters, describe_counter) + "}";
}

}  // namespace tokenweir
