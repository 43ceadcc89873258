// What prefix routing and abuse detection read of a body, and what detection stores.
#include <gtest/gtest.h>

#include "gateway/abuse/sketch.hpp"
#include "gateway/abuse/stored.hpp"
#include "gateway/prefix/marks.hpp"

namespace tokenweir {
namespace {

TEST(LastPromptText, IsTheLastMessagesWhereverTheOtherFieldsStand) {
  for (
      const std::string_view body : {
          R"({"messages":[{"role":"system","content":"no"},{"role":"user","content":"yes"}],"user":"no"})",
          R"({"messages": [{"content": "no", "role": "user"}, {"content" :  "yes", "role": "user"}]})",
          R"({"messages":[{"role":"user","content":[{"type":"text","text":"yes"},{"type":"image"}]}]})",
          R"({"messages":[{"role":"user","content":"yes"}],"system":[{"type":"text","text":"no"}]})",
          R"({"system":[{"text":"no"}],"messages":[{"content":"yes","role":"user"}]})",
          R"({"messages":[{"role":"user","content":"yes"}],"tools":[{"content":{"type":"string"},"role":{}}]})",
          R"({"input":"yes","instructions":"\"input\": \"no\"","text":{"verbosity":"low"}})",
          R"({"prompt":"yes","stop":":"})",
      }) {
    EXPECT_EQ(last_prompt_text(body), "yes") << body;
  }
  EXPECT_EQ(last_prompt_text(R"({"prompt":"say \"text\":\"a\" \\","n":1})"), R"(say \"text\":\"a\" \\)");
}

TEST(LastPromptText, AnyPartOfABodyIsSafeToSearch) {
  const std::string body = R"({"system" : ["a"],"messages":[{"role": "user","content": "a: \"b\\"}]})";
  for (std::size_t begin = 0; begin <= body.size(); ++begin) {
    for (std::size_t end = begin; end <= body.size(); ++end) {
      const std::vector<char> part{body.data() + begin, body.data() + end};
      const std::string_view text = last_prompt_text({part.data(), part.size()});
      ASSERT_TRUE(text.empty() || text == R"(a: \"b\\)");
    }
  }
}

PrefixMarks marks_of(std::string body, std::string_view route = "/v1/messages", std::size_t replicas = 2) {
  Upstream upstream;
  upstream.replicas.resize(replicas);
  json::LazyRoot root{body};
  return mark_prefixes(upstream, *format_of_route(route), root);
}

TEST(MarkPrefixes, OnlyTheModelAndThePromptMatterAndNotTheirLayout) {
  const std::string text = '"' + std::string(1100, 'a') + '"';
  const std::string plain =
      R"(","system":)" + text + R"(,"messages":[{"role":"user","content":)" + text + "}]}";
  const PrefixMarks marks = marks_of(R"({"model":"m)" + plain);
  EXPECT_EQ(marks.size(), 4);
  EXPECT_EQ(
      marks,
      marks_of(R"({"seed": 7, "messages": [{"role": "user", "content": [{"type": "text", "text": )" + text +
               R"(, "cache_control": {"ttl": "1h"}}]}], "model": "m", "system": )" + text + "}"));
  EXPECT_NE(marks.front(), marks_of(R"({"model":"other)" + plain).front());
  EXPECT_TRUE(marks_of(R"({"model":"m)" + plain, "/v1/messages", 1).empty());
  EXPECT_TRUE(marks_of(R"({"input":)" + text + "}", "/v1/embeddings").empty());
}

TEST(StoredRisk, AnOverrideKeepsItsStoredForm) {
  const Time expires = parse_time("2027-03-01T12:00:00Z").value();
  const abuse::Override override{abuse::Response::throttle, 5, "a \"leak\"", "", {}, expires};
  JournalEntry entry = abuse::entry_of({{"acme", "app"}, override}, "on-call");
  EXPECT_EQ(entry.action, "risk.override");
  EXPECT_EQ(entry.details, R"({"key":"app","response":"throttle","requests_per_minute":5,)"
                           R"("reason":"a \"leak\"","expires":"2027-03-01T12:00:00Z"})");
  const abuse::Order order = abuse::order_in(entry).value();
  EXPECT_EQ(order.subject, (abuse::Subject{"acme", "app"}));
  EXPECT_EQ(order.override->requests_per_minute, 5);
  EXPECT_EQ(order.override->expires, expires);

  entry.action = "risk.of_a_later_release";
  EXPECT_FALSE(abuse::order_in(entry));
}

TEST(StoredRisk, AStreakKeepsItsStoredForm) {
  const abuse::Streak streak{{"acme", "app"}, 9, parse_time("2027-03-01T00:01:00Z").value()};
  const Shelved shelved{abuse::shelf_key_of(streak.subject), abuse::shelf_put_of(streak).value};
  EXPECT_EQ(shelved.value, R"({"days":9,"counted":"2027-03-01T00:01:00Z"})");
  const abuse::Streak read = abuse::streak_in(shelved).value();
  EXPECT_EQ(std::tie(read.subject, read.days, read.counted),
            std::tie(streak.subject, streak.days, streak.counted));
  EXPECT_FALSE(abuse::streak_in({shelved.key, "{}"}));
}

}  // namespace
}  // namespace tokenweir
