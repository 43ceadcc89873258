#include "store/usage_reader.hpp"

#include <stdexcept>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <fmt/core.h>

#include "store/schema.hpp"
#include "store/usage_columns.hpp"

namespace tokenweir {
namespace {

using std::chrono::hours;

std::filesystem::path existing_database(const std::filesystem::path& data_dir) {
  std::filesystem::path file = database_in(data_dir);
  // Any other trouble, such as a folder that we may not read, is told when the file is opened.
  if (std::error_code error; !std::filesystem::exists(file, error) && !error) {
    throw std::runtime_error{fmt::format(
        "there is no database at {}: check data_dir, or run `tokenweir serve` first", file.string())};
  }
  return file;
}

// `last` is the enumeration's last value.
template <auto last>
std::optional<decltype(last)> named_up_to(std::string_view name) {
  for (int number = 0; number <= static_cast<int>(last); ++number) {
    if (const auto value = static_cast<decltype(last)>(number); name_of(value) == name) return value;
  }
  return std::nullopt;
}

struct FieldReader {
  Statement& row;
  std::set<std::string, std::less<>>& static_texts;

  void get(std::int64_t& number) const { number = row.number(); }
  void get(int& number) const { number = static_cast<int>(row.number()); }
  void get(bool& flag) const { flag = row.number() != 0; }
  void get(std::string& text) const { text = row.text(); }
  void get(Tokens& tokens) const { tokens.n = row.number(); }
  void get(Time& time) const { time = time_from_stored(row.number()); }
  void get(Duration& duration) const { duration = Duration{row.number()}; }
  void get(Outcome& outcome) const { outcome = row.named(named_up_to<Outcome::recovered>); }
  void get(Basis& basis) const { basis = row.named(named_up_to<Basis::recovered>); }
  void get(std::string_view& text) const {
    const std::string_view stored = row.text();
    const auto known = static_texts.find(stored);
    text = known != static_texts.end() ? *known : *static_texts.emplace(stored).first;
  }
  template <class Value>
  void get(std::optional<Value>& value) const {
    if (!row.skip_null()) get(value.emplace());
  }

  void operator()(const char* /*column*/, auto& field) const { get(field); }
};

// Prepares `select`, which ends inside its WHERE clause, for the rows of the query's owners whose
// `time_column` is in `span`. The query must outlive the statement.
Statement narrowed(Database& database, std::string select, const UsageQuery& query,
                   std::string_view time_column, TimeSpan span, std::string_view ending = {}) {
  select += fmt::format(" AND {0} >= ? AND {0} < ?", time_column);
  for (const auto& [dimension, value] : query.filters) {
    if (dimension != Dimension::day) select += fmt::format(" AND {} = ?", name_of(dimension));
  }
  Statement statement{database, select.append(ending)};
  statement.bind_all(stored_time(span.from), stored_time(span.to));
  for (const auto& [dimension, value] : query.filters) {
    if (dimension != Dimension::day) statement.bind(value);
  }
  return statement;
}

Statement select_hours(Database& database, std::string_view columns, const UsageQuery& query, TimeSpan span) {
  const bool by_user = query.filters.contains(Dimension::user) ||
                       std::count(query.group_by.begin(), query.group_by.end(), Dimension::user) > 0;
  return narrowed(database,
                  fmt::format("SELECT {} FROM usage_hours WHERE users IN ('{}', '{}')", columns, no_user,
                              by_user ? each_user : all_users),
                  query, "hour_us", span);
}

// The first and last id that a matching record can have; zeros if there is none.
std::pair<std::int64_t, std::int64_t> id_range(Database& database, const UsageQuery& query, TimeSpan span) {
  Statement range = select_hours(database, "min(first_id), max(last_id)", query,
                                 {std::chrono::floor<hours>(span.from), span.to});
  range.step();
  return {range.number(), range.number()};
}

}  // namespace

UsageReader::UsageReader(const std::filesystem::path& data_dir)
    : database_{existing_database(data_dir), Database::Access::read} {
  if (schema_version(database_) < migrations().size()) {
    database_.fail("its tables are not up to date; run `tokenweir serve` once to migrate it");
  }
}

UsageReport UsageReader::report(const UsageQuery& query) {
  UsageTally tally{query};
  add_to(tally);
  return tally.report();
}

void UsageReader::records(const UsageQuery& query, std::int64_t after_id, const Visitor& visit) {
  visit_span(query, span_of(query), after_id, visit);
}

void UsageReader::freeze() {
  if (!frozen_) frozen_.emplace(database_, Database::Access::read);
}

void UsageReader::add_to(UsageTally& tally) {
  freeze();
  const absl::Cleanup thaw = [this] { frozen_.reset(); };
  const auto add_records = [&](TimeSpan part) {
    visit_span(tally.query(), part, 0, [&](std::int64_t /*id*/, const UsageRecord& record) {
      tally.add(record);
      return true;
    });
  };
  const TimeSpan span = span_of(tally.query());
  const TimeSpan whole_hours{std::chrono::ceil<hours>(span.from), std::chrono::floor<hours>(span.to)};
  if (whole_hours.empty()) return add_records(span);
  add_records({span.from, whole_hours.from});
  add_hours(tally, whole_hours);
  add_records({whole_hours.to, span.to});
}

void UsageReader::add_hours(UsageTally& tally, TimeSpan whole_hours) {
  Statement row =
      select_hours(database_, "hour_us, tenant, project, key, user, model" + and_columns(totals_columns()),
                   tally.query(), whole_hours);
  while (row.step()) {
    const UsageLabels labels{
        time_from_stored(row.number()), row.text(), row.text(), row.text(), row.text(), row.text()};
    UsageTotals totals;
    visit_totals_columns(totals, FieldReader{row, static_texts_});
    tally.add(labels, totals);
  }
}

// A page at a time, so that a slow visitor keeps no snapshot open, which would make the log grow.
void UsageReader::visit_span(const UsageQuery& query, TimeSpan span, std::int64_t after_id,
                             const Visitor& visit) {
  constexpr std::size_t page_size = 500;
  if (span.empty()) return;
  const auto [first_id, last_id] = id_range(database_, query, span);
  const std::string select = fmt::format("SELECT id{} FROM usage WHERE true", and_columns(record_columns()));
  const std::string ending = fmt::format(" AND id > ? AND id <= ? ORDER BY id LIMIT {}", page_size);
  std::vector<std::pair<std::int64_t, UsageRecord>> page;
  for (after_id = std::max(after_id, first_id - 1);; after_id = page.back().first) {
    page.clear();
    Statement row = narrowed(database_, select, query, "time_us", span, ending);
    row.bind_all(after_id, last_id);
    while (row.step()) {
      visit_record_columns(page.emplace_back(row.number(), UsageRecord{}).second,
                           FieldReader{row, static_texts_});
    }
    for (const auto& [id, record] : page) {
      if (!visit(id, record)) return;
    }
    if (page.size() < page_size) return;
  }
}

}  // namespace tokenweir
