#include "store/redis/usage_exchange.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "store/redis/field_packing.hpp"
#include "store/usage_columns.hpp"
#include "store/usage_rollup.hpp"

namespace tokenweir::redis {
namespace {

using std::to_string;

constexpr std::size_t page_size = 250;

// `head` has the clock of changes and the horizon, and `marks` the last id up to which the store has each
// source's sums. A sum's name is its source and its key columns; `order` says when each last changed.
Words keys_of(const Keys& keys) {
  return {keys.of("", "usage:head"), keys.of("", "usage:marks"), keys.of("", "usage:sums"),
          keys.of("", "usage:order")};
}

// One sending may take many calls. They are numbered, so that the mark does not rise if the store lost one.
const Script& send_script() {
  static const Script script{R"lua(
local head, marks, sums, order = unpack(KEYS)
local source, sender, turn, from_id, last_id = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
local function number(key, name) return tonumber(redis.call('HGET', key, name)) or 0 end
local function raise(key, name, value)
  value = math.max(number(key, name), tonumber(value))
  redis.call('HSET', key, name, value)
  return value
end
if number(marks, source) < tonumber(from_id) or (turn > 0 and number(head, sender) ~= turn) then return 0 end

local records_from, hours_from = raise(head, 'records_from', ARGV[6]), raise(head, 'hours_from', ARGV[7])
local clock = redis.call('TIME')
local change = math.max(number(head, 'change'), clock[1] * 1000000 + clock[2])
for index = 8, #ARGV, 2 do
  local name, figures = ARGV[index], ARGV[index + 1]
  local known = redis.call('HGET', sums, name)
  if not known or tonumber(known:match('^%d+')) < tonumber(figures:match('^%d+')) then
    change = change + 1
    redis.call('HSET', sums, name, figures)
    redis.call('ZADD', order, change, name)
  end
end

-- It looks for sums that are behind the horizon faster than it adds new ones.
local scan = redis.call('HSCAN', sums, redis.call('HGET', head, 'scan') or 0, 'COUNT', 10 + #ARGV)
for index = 1, #scan[2], 2 do
  local name = scan[2][index]
  local level, start = name:match('^%d+ %x+ (%d+) (%-?%d+)')
  level, start = tonumber(level), tonumber(start)
  local shows_task = level % 8 >= 4
  if level < 256 and (start < hours_from or (shows_task and start < records_from - 3600000000)) then
    redis.call('HDEL', sums, name)
    redis.call('ZREM', order, name)
  end
end
redis.call('HSET', head, 'change', change, 'scan', scan[1], sender, turn + 1)
if last_id ~= '' then
  raise(marks, source, last_id)
  redis.call('HDEL', head, sender)
end
return 1
)lua"};
  return script;
}

const Script& receive_script() {
  static const Script script{R"lua(
local head, marks, sums, order = unpack(KEYS)
local own, cursor, most = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local state = redis.call('HMGET', head, 'change', 'records_from', 'hours_from')
if (tonumber(state[1]) or 0) < cursor then cursor = 0 end
local changed = redis.call('ZRANGEBYSCORE', order, cursor + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, most)
local found = {}
for index = 1, #changed, 2 do
  local name = changed[index]
  cursor = tonumber(changed[index + 1])
  local figures = name:sub(1, #own) ~= own and redis.call('HGET', sums, name)
  if figures then found[#found + 1] = name .. figures end
end
local is_whole = #changed < 2 * most
return {cursor, is_whole and 1 or 0, tonumber(state[2]) or 0, tonumber(state[3]) or 0, found,
        is_whole and redis.call('HGETALL', marks) or {}}
)lua"};
  return script;
}

// The parts of its answer.
enum Part : std::uint8_t {
  cursor_part,
  whole_part,
  records_from_part,
  hours_from_part,
  sums_part,
  marks_part
};

std::string name_start(const std::string& source) { return fmt::format("{} {} ", source.size(), source); }

std::string name_in(Database& database) {
  Statement row{database, "SELECT name FROM source"};
  if (!row.step()) database.fail("it is damaged: a row is missing");
  return std::string{row.text()};
}

// The platform's few sums say in which days and hours to look. Its parameters are a last id and, for a copy,
// a source.
std::string select_changed(bool of_copy) {
  return fmt::format(
      "WITH days AS (SELECT DISTINCT start_us AS day FROM usage_sums WHERE level = {0} AND {1}), "
      "hours AS (SELECT start_us FROM days CROSS JOIN usage_sums "
      "WHERE level IN (0, {2}) AND start_us >= day AND start_us < day + {3} AND {1}) "
      "SELECT {4} FROM usage_sums WHERE level IN ({0}, {5}) AND start_us IN days AND {1} UNION ALL "
      "SELECT {4} FROM usage_sums WHERE level IN ({6}) AND start_us IN hours AND {1}",
      sum_level::platform_days, of_copy ? "last_id > ?1 AND source = ?2" : "last_id > ?1",
      sum_level::of(sum_level::limits, 0), Duration{24h}.count(), column_list(sum_columns()),
      sum_level::owner_days, fmt::join(sum_level::hourly(), ","));
}

std::string keep_sum_sql() {
  const auto columns = sum_columns();
  std::string sql =
      fmt::format("INSERT INTO usage_sums (source, {}) VALUES {} ON CONFLICT DO UPDATE SET source = source",
                  column_list(columns), placeholders(1 + columns.size()));
  const SumFigures any;
  visit_sum_figure_columns(any, [&](const char* column, const auto& /*field*/) {
    sql += fmt::format(", {0} = excluded.{0}", column);
  });
  return sql + " WHERE excluded.last_id > last_id";
}

}  // namespace

UsageSender::UsageSender(Client& client, const Keys& keys, const std::filesystem::path& data_dir)
    : client_{client},
      keys_{keys_of(keys)},
      own_{database_in(data_dir), Database::Access::read},
      name_{name_in(own_)} {}

std::size_t UsageSender::send_own() {
  const Transaction snapshot{own_, Database::Access::read};
  return send(own_, name_, own_.number("SELECT last_usage_id FROM ledger"));
}

std::size_t UsageSender::send(Database& database, const std::string& source, std::int64_t last_id) {
  const std::int64_t from_id =
      parse_digits<std::int64_t>(client_.call({"HGET", keys_[1], source}).text).value_or(0);
  if (from_id >= last_id) return 0;
  const UsageHorizon horizon = horizon_in(database);
  std::size_t count = 0;
  std::int64_t turn = 0;
  Words sums;
  const auto send_page = [&](const std::string& mark) {
    sums.insert(sums.begin(),
                {source, "turn:" + name_, to_string(turn++), to_string(from_id), mark,
                 to_string(stored_time(horizon.records_from)), to_string(stored_time(horizon.hours_from))});
    if (client_.call(send_script(), keys_, std::exchange(sums, {})).integer == 0)
      throw std::runtime_error{"the store lost usage totals while they were being sent"};
  };

  Statement row{database, select_changed(source != name_)};
  row.bind(from_id);
  if (source != name_) row.bind(source);
  for (UsageSum sum; row.step();) {
    visit_sum_columns(sum, FieldReader{row});
    visit_sum_key_columns(sum, Packer{sums.emplace_back(name_start(source))});
    visit_sum_figure_columns(sum.figures, Packer{sums.emplace_back()});
    if (++count % page_size == 0) send_page("");
  }
  send_page(to_string(last_id));
  return count;
}

UsageExchange::UsageExchange(Client& client, const Keys& keys, const std::filesystem::path& data_dir)
    : client_{client},
      keys_{keys_of(keys)},
      sender_{client, keys, data_dir},
      peers_{open_migrated(peers_database_in(data_dir), peers_migrations())} {
  // What a power cut takes is received again.
  peers_.execute("PRAGMA synchronous = NORMAL");
  for (Statement row{peers_, "SELECT name, value FROM progress"}; row.step();) {
    const std::string name{row.text()};
    progress_[name] = row.number();
  }
}

bool UsageExchange::receive() {
  const Reply page =
      client_.call(receive_script(), keys_,
                   {name_start(sender_.name()), to_string(progress_[cursor_mark]), to_string(4 * page_size)});
  const bool is_whole = page.items.at(whole_part).integer != 0;
  std::map<std::string, std::int64_t> stored;
  const std::vector<Reply>& marks = page.items.at(marks_part).items;
  for (std::size_t index = 0; index + 1 < marks.size(); index += 2) {
    stored[marks[index].text] = parse_digits<std::int64_t>(marks[index + 1].text).value_or(0);
  }
  stored.erase(sender_.name());
  if (is_whole) stored[whole_mark] = 1;

  auto progress = progress_;
  for (const auto& [name, mark] : stored) progress[name] = std::max(progress[name], mark);
  progress[cursor_mark] = page.items.at(cursor_part).integer;
  if (progress != progress_ || has_old_sums_) keep(page, std::move(progress));
  if (!is_whole) return false;
  for (const auto& [source, last_id] : progress_) {
    if (source != cursor_mark && stored[source] < last_id) sender_.send(peers_, source, last_id);
  }
  return true;
}

void UsageExchange::keep(const Reply& page, std::map<std::string, std::int64_t> progress) {
  Transaction transaction{peers_, Database::Access::write};
  Statement keep_sum{peers_, keep_sum_sql()};
  for (const Reply& packed : page.items.at(sums_part).items) {
    std::string_view rest = packed.text;
    keep_sum.bind(Unpacker{rest}.text());
    if (!rest.starts_with(' ')) Unpacker::fail();
    rest.remove_prefix(1);
    UsageSum sum;
    visit_sum_columns(sum, Unpacker{rest});
    visit_sum_columns(sum, FieldBinder{keep_sum});
    keep_sum.run();
  }
  Statement keep_mark{peers_, "REPLACE INTO progress VALUES (?,?)"};
  for (const auto& [name, value] : progress) {
    if (const auto known = progress_.find(name); known == progress_.end() || known->second != value)
      keep_mark.run(name, value);
  }
  advance_horizon(peers_, {time_from_stored(page.items.at(records_from_part).integer),
                           time_from_stored(page.items.at(hours_from_part).integer)});
  has_old_sums_ = delete_old_sums(peers_, 8 * page_size, true);
  transaction.commit();
  progress_ = std::move(progress);
}

}  // namespace tokenweir::redis
