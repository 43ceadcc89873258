#include <algorithm>
#include <cstdio>
#include <map>

#include <fmt/core.h>

#include "admin/usage_json.hpp"
#include "cli/commands.hpp"
#include "cli/config_file.hpp"
#include "core/text.hpp"
#include "store/usage_reader.hpp"

namespace tokenweir::cli {
namespace {

struct Settings {
  std::string config = default_config_path;
  std::string data_dir;
  std::map<std::string, std::string> parameters;  // By their names in the admin API.
  bool json = false;
  bool export_records = false;
};

using Row = std::vector<std::string>;

UsageQuery query_of(const Settings& settings) {
  UsageQuery query;
  for (const auto& [name, value] : settings.parameters) {
    if (value.empty()) continue;
    if (const auto fault = set_usage_parameter(query, name, value)) throw std::runtime_error(*fault);
  }
  return query;
}

Row row_of(Row names, const UsageTotals& totals) {
  for (std::string& name : names) name = printable(name);
  for (const std::int64_t count :
       {totals.requests, totals.refused, totals.estimated, totals.usage.input.n, totals.usage.output.n}) {
    names.push_back(std::to_string(count));
  }
  names.push_back(usd_digits(totals.cost));
  return names;
}

void print_table(const UsageQuery& query, const UsageReport& report) {
  std::vector<Row> rows{{}};
  for (const Dimension dimension : query.group_by) rows[0].emplace_back(name_of(dimension));
  rows[0].insert(rows[0].end(),
                 {"requests", "refused", "estimated", "input_tokens", "output_tokens", "cost_usd"});
  for (const UsageReport::Group& group : report.groups) rows.push_back(row_of(group.values, group.totals));
  Row total(query.group_by.size());
  total[0] = "(total)";
  rows.push_back(row_of(total, report.totals));

  std::vector<std::size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const bool is_name = column < query.group_by.size();
      fmt::print(fmt::runtime(is_name ? "{:<{}}{}" : "{:>{}}{}"), row[column], widths[column],
                 column + 1 == row.size() ? "\n" : "  ");
    }
  }
  if (report.truncated)
    fmt::print("Some groups are left out, though not from the total. Narrow the query to see them.\n");
  if (report.totals.recovered > NanoUsd{0}) {
    fmt::print("The cost includes {} that was reserved when the gateway died.\n",
               usd_text(report.totals.recovered));
  }
}

int run_usage(const Settings& settings) {
  UsageQuery query = query_of(settings);
  if (settings.export_records && !query.group_by.empty())
    throw std::runtime_error("--export cannot be grouped");
  UsageReader reader{settings.data_dir.empty() ? load_or_throw(settings.config).policy->server.data_dir
                                               : std::filesystem::path{settings.data_dir}};
  if (settings.export_records) {
    std::string line;
    reader.records(query, 0, [&](std::int64_t, const UsageRecord& record) {
      line.clear();
      append_json(line, record);
      return std::puts(line.c_str()) >= 0;
    });
  } else if (settings.json) {
    fmt::print("{}\n", usage_json(query, reader.report(query), false));
  } else {
    if (query.group_by.empty()) query.group_by = {Dimension::tenant};
    print_table(query, reader.report(query));
  }
  return 0;
}

}  // namespace

Action declare_usage(Options& options) {
  const auto settings = std::make_shared<Settings>();
  options.text("-c,--config", settings->config, "The configuration file, which names the data folder");
  options.text("--data-dir", settings->data_dir, "Read this data folder, and no configuration");
  for (const std::string name : {"tenant", "project", "key", "user", "model"}) {
    options.text("--" + name, settings->parameters[name], "Only this " + name);
  }
  options.text("--from", settings->parameters["from"], "From this UTC date or RFC 3339 time on");
  options.text("--to", settings->parameters["to"], "Up to this one, but not including it");
  options.text("--group-by", settings->parameters["group_by"], "Any of tenant,project,key,user,model,day");
  options.flag("--json", settings->json, "Print JSON, as the admin API does");
  options.flag("--export", settings->export_records,
               "Print every record as JSON Lines, which simulate reads");
  return [settings] { return run_usage(*settings); };
}

}  // namespace tokenweir::cli
