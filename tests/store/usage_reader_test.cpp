// Usage records: what is stored, and what queries make of it.
#include "store/usage_reader.hpp"

#include <random>

#include "store/ledger_file.hpp"
#include "store/support.hpp"

namespace tokenweir {
namespace {

std::string json_of(const UsageRecord& record) {
  std::string text;
  append_json(text, record);
  return text;
}

class Usage : public testing::Test {
 protected:
  void store(const std::vector<UsageRecord>& records) { file.commit({.time = noon, .records = records}); }

  std::vector<std::int64_t> ids(const UsageQuery& query, std::int64_t after_id, std::size_t most = SIZE_MAX) {
    std::vector<std::int64_t> found;
    reader.records(query, after_id, [&](std::int64_t id, const UsageRecord& /*record*/) {
      found.push_back(id);
      return found.size() < most;
    });
    return found;
  }

  TemporaryFolder folder;
  LedgerFile file{folder.path()};
  UsageReader reader{folder.path()};
};

TEST_F(Usage, EveryFieldComesBackAsItWasStored) {
  const std::vector<UsageRecord> records{{.time = noon + 1ms,
                                          .request_id = "req_1",
                                          .attempt = 2,
                                          .count = 3,
                                          .tenant = "acme",
                                          .project = "0042",
                                          .key = "main",
                                          .user = std::string{"'); DROP TABLE usage; --\0\xff", 26},
                                          .route = "/v1/completions",
                                          .model = "small",
                                          .upstream = "engine",
                                          .status = 499,
                                          .outcome = Outcome::limit_stop,
                                          .error_code = "rate_limit_exceeded",
                                          .limit = "tenant:acme:tokens/min",
                                          .shadow_limit = "key:main:spend/day",
                                          .stream = true,
                                          .choices = 4,
                                          .counted_input = Tokens{5},
                                          .requested_output = Tokens{0},
                                          .output_cap = Tokens{6},
                                          .basis = Basis::estimated,
                                          .usage = {Tokens{100}, Tokens{90}, Tokens{7}, Tokens{8}, Tokens{9},
                                                    Tokens{10}, Tokens{16}, Tokens{17}},
                                          .service_tier = "priority",
                                          .hosted_tool_calls = 18,
                                          .weighted_tokens = 11,
                                          .held = NanoUsd{largest_amount},
                                          .cost = NanoUsd{12},
                                          .queued = 13ms,
                                          .first_token = 14ms,
                                          .duration = 15ms},
                                         {}};
  store(records);
  std::vector<UsageRecord> read;
  reader.records({}, 0, [&](std::int64_t /*id*/, const UsageRecord& record) {
    read.push_back(record);
    return true;
  });
  ASSERT_EQ(read.size(), 2);
  EXPECT_EQ(json_of(read[0]), json_of(records[0]));
  EXPECT_EQ(json_of(read[1]), json_of(records[1]));
  EXPECT_EQ(reader.report({.filters = {{Dimension::user, records[0].user}}}).totals,
            (UsageTotals{.requests = 3, .estimated = 3, .usage = records[0].usage, .cost = NanoUsd{12}}));
}

TEST_F(Usage, RecordsComeInPagesOfAnySize) {
  store(std::vector(1100, completion(1)));
  EXPECT_EQ(ids({}, 0).size(), 1100);
  EXPECT_THAT(ids({}, 499, 3), testing::ElementsAre(500, 501, 502));
  EXPECT_THAT(ids({}, 1100), testing::IsEmpty());
}

TEST_F(Usage, HugeSumsSaturate) {
  for (int count = 0; count < 12; ++count) store(std::vector(12, completion(largest_amount)));
  EXPECT_EQ(reader.report({}).totals.cost, NanoUsd{largest_amount});
  EXPECT_EQ(reader.report({.from = noon, .to = noon + 1s}).totals.cost, NanoUsd{largest_amount});
}

TEST_F(Usage, WholeHoursAreSummedWithoutTheirRecords) {
  store({completion(5), completion(6)});
  Database{folder.path() / "tokenweir.db", Database::Access::write}.execute("DELETE FROM usage");
  store({completion(7)});
  EXPECT_EQ(reader.report({.from = noon - 90min, .to = noon + 90min}).totals.cost, NanoUsd{18});
  EXPECT_THAT(ids({}, 0), testing::ElementsAre(3));
}

TEST(UsageReader, SaysWhenThereIsNoDatabase) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { UsageReader{folder.path()}; },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("there is no database")));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(UsageTally, ListsTheFirstGroupsWholeAndSaysThatThereAreMore) {
  UsageTally tally{{.group_by = {Dimension::user}, .most_groups = 2};
  for (const char* user : {"c", "b", "a", "c", "d", "b"}) tally.add(refusal_of("acme", user));
  const UsageReport report = tally.report();
  EXPECT_TRUE(report.truncated);
  EXPECT_EQ(report.totals.refused, 6);
  EXPECT_EQ(report.groups,
            (std::vector<UsageReport::Group>{{{"a"}, {.refused = 1}}, {{"b"}, {.refused = 2}}}));
}

class SeededUsage : public Usage {
 protected:
  static constexpr std::array dimensions{Dimension::tenant, Dimension::project, Dimension::key,
                                         Dimension::user,   Dimension::model,   Dimension::day};

  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(random_() % bound); }
  std::string name() { return std::array{"", "a", "b"}.at(below(3)); }
  // Around a midnight, and often on the hour.
  Time time() { return noon + 10h + 15min * below(16) + Duration{below(3) - 1}; }

  UsageRecord record() {
    UsageRecord made = below(4) == 0 ? refusal_of("") : completion(below(1000));
    made.time = time();
    made.count = made.attempt == 0 ? 1 + below(5) : 1;
    for (std::string* text : {&made.tenant, &made.project, &made.key, &made.user, &made.model})
      *text = name();
    return made;
  }

  UsageQuery query() {
    UsageQuery made;
    if (below(2) == 0) made.from = time();
    if (below(2) == 0) made.to = time();
    for (const Dimension dimension : dimensions) {
      if (below(4) == 0) made.group_by.insert(made.group_by.begin(), dimension);
      if (below(5) != 0) continue;
      made.filters[dimension] =
          dimension == Dimension::day ? std::array{"2027-03-10", "2027-03-11", "soon"}.at(below(3)) : name();
    }
    return made;
  }

  static std::string value_of(const UsageRecord& record, Dimension dimension) {
    const std::string day = record.time < noon + 12h ? "2027-03-10" : "2027-03-11";
    return std::array{record.tenant, record.project, record.key, record.user, record.model, day}.at(
        static_cast<std::size_t>(dimension));
  }

  static bool matches(const UsageRecord& record, const UsageQuery& query) {
    return record.time >= query.from.value_or(Time{}) && record.time < query.to.value_or(never) &&
           std::all_of(
               query.filters.begin(), query.filters.end(),
               [&](const auto& filter) { return value_of(record, filter.first) == filter.second; });
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_F(SeededUsage, QueriesAgreeWithGoingThroughEveryRecord) {
  std::vector<UsageRecord> all;
  while (all.size() < 400) {
    std::vector<UsageRecord> batch(below(50));
    for (UsageRecord& each : batch) each = all.emplace_back(record());
    store(batch);
  }
  for (int round = 0; round < 150; ++round) {
    const UsageQuery asked = query();
    UsageTotals totals;
    std::map<std::vector<std::string>, UsageTotals> groups;
    std::vector<std::int64_t> matching;
    for (std::size_t index = 0; index < all.size(); ++index) {
      if (!matches(all[index], asked)) continue;
      matching.push_back(static_cast<std::int64_t>(index) + 1);
      totals += totals_of(all[index]);
      std::vector<std::string> values;
      values.reserve(asked.group_by.size());
      for (const Dimension dimension : asked.group_by) values.push_back(value_of(all[index], dimension));
      if (!values.empty()) groups[values] += totals_of(all[index]);
    }

    SCOPED_TRACE(round);
    const UsageReport report = reader.report(asked);
    ASSERT_EQ(report.totals, totals);
    ASSERT_EQ(report.groups.size(), groups.size());
    for (auto listed = report.groups.begin(); const auto& [values, sum] : groups) {
      ASSERT_EQ(*listed++, (UsageReport::Group{values, sum}));
    }
    ASSERT_EQ(ids(asked, 0), matching);
  }
}

}  // namespace
}  // namespace tokenweir
