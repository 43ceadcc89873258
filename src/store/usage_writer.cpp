#include "store/usage_writer.hpp"

#include <tuple>

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include "store/schema.hpp"
#include "store/usage_columns.hpp"
#include "store/usage_tally.hpp"

namespace tokenweir {
namespace {

constexpr std::size_t rows_at_once = 16;

// OR FAIL spares SQLite a journal for each statement; a failure rolls the whole transaction back anyway.
std::string insert_sql(std::size_t rows) {
  const auto columns = record_columns();
  std::string sql = fmt::format("INSERT OR FAIL INTO usage (id{}) VALUES {}", and_columns(columns),
                                placeholders(1 + columns.size()));
  // Only the first row is given its id: SQLite numbers the rest faster than it could check our numbers.
  for (; rows > 1; --rows) sql += ",(NULL," + placeholders(columns.size()).substr(1);
  return sql;
}

std::string add_to_hour_sql() {
  const auto columns = totals_columns();
  std::string sql = fmt::format(
      "INSERT OR FAIL INTO usage_hours (users, hour_us, tenant, project, key, user, model, first_id, "
      "last_id{}) "
      "VALUES {} ON CONFLICT DO UPDATE SET last_id = excluded.last_id",
      and_columns(columns), placeholders(9 + columns.size()));
  for (const std::string_view column : columns) {
    sql += fmt::format(", {0} = min({0} + excluded.{0}, {1})", column, largest_amount);
  }
  return sql;
}

struct FieldBinder {
  Statement& row;

  void put(std::int64_t number) const { row.bind(number); }
  void put(std::string_view text) const { row.bind(text); }
  void put(Tokens tokens) const { row.bind(tokens.n); }
  void put(Time time) const { row.bind(stored_time(time)); }
  void put(Duration duration) const { row.bind(duration.count()); }
  void put(Outcome outcome) const { row.bind(name_of(outcome)); }
  void put(Basis basis) const { row.bind(name_of(basis)); }
  template <class Value>
  void put(const std::optional<Value>& value) const {
    value ? put(*value) : row.bind_null();
  }

  void operator()(const char* /*column*/, const auto& field) const { put(field); }
};

// Users, hour, tenant, project, key, user and model.
using HourKey = std::tuple<std::string_view, std::int64_t, std::string_view, std::string_view,
                           std::string_view, std::string_view, std::string_view>;

struct HourSum {
  std::int64_t first_id = 0;
  std::int64_t last_id = 0;
  UsageTotals totals;
};

}  // namespace

UsageWriter::UsageWriter(Database& database)
    : insert_one_{database, insert_sql(1)},
      insert_many_{database, insert_sql(rows_at_once)},
      add_to_hour_{database, add_to_hour_sql()} {}

void UsageWriter::write(std::span<const UsageRecord> records, std::int64_t first_id) {
  insert(records, first_id);
  add_to_hours(records, first_id);
}

void UsageWriter::insert(std::span<const UsageRecord> records, std::int64_t first_id) {
  for (std::int64_t id = first_id; !records.empty();) {
    const std::size_t rows = records.size() >= rows_at_once ? rows_at_once : 1;
    Statement& statement = rows == 1 ? insert_one_ : insert_many_;
    statement.bind(id);
    for (const UsageRecord& record : records.first(rows))
      visit_record_columns(record, FieldBinder{statement});
    statement.run();
    id += static_cast<std::int64_t>(rows);
    records = records.subspan(rows);
  }
}

void UsageWriter::add_to_hours(std::span<const UsageRecord> records, std::int64_t first_id) {
  absl::flat_hash_map<HourKey, HourSum> sums;
  for (std::int64_t id = first_id; const UsageRecord& record : records) {
    const auto add = [&](std::string_view users, std::string_view user) {
      const std::int64_t hour = stored_time(std::chrono::floor<std::chrono::hours>(record.time));
      const HourKey key{users, hour, record.tenant, record.project, record.key, user, record.model};
      HourSum& sum = sums.try_emplace(key, HourSum{.first_id = id}).first->second;
      sum.last_id = id;
      sum.totals += totals_of(record);
    };
    add(record.user.empty() ? no_user : all_users, {});
    if (!record.user.empty()) add(each_user, record.user);
    ++id;
  }
  for (const auto& [key, sum] : sums) {
    std::apply([this](const auto&... parts) { add_to_hour_.bind_all(parts...); }, key);
    add_to_hour_.bind_all(sum.first_id, sum.last_id);
    visit_totals_columns(sum.totals, FieldBinder{add_to_hour_});
    add_to_hour_.run();
  }
}

}  // namespace tokenweir
