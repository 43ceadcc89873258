#include <vector>

#include <gtest/gtest.h>

#include "gateway/mcp/approval.hpp"
#include "gateway/mcp/board.hpp"

namespace tokenweir::mcp {
namespace {

using enum ApprovalStatus;

constexpr Time asked{1000h};
constexpr Instant start{1000h};

Approval waiting() {
  return {.id = new_approval_id("place"),
          .tenant = "acme",
          .tool = "work/pay",
          .arguments = R"({"to":"\"é\\"})",
          .requested_at = asked,
          .expires_at = asked + 15min};
}

TEST(Approval, CanBeDecidedUntilItExpires) {
  Approval late = waiting();
  EXPECT_FALSE(late.decide(approved, "admin", "", asked + 15min, 15min));
  EXPECT_EQ(late.status_at(asked + 15min), expired);

  Approval timely = waiting();
  EXPECT_TRUE(timely.decide(approved, "admin", "", asked + 14min, 15min));
  EXPECT_EQ(timely.status_at(asked + 29min - 1us), approved);
  EXPECT_EQ(timely.status_at(asked + 29min), expired);
}

TEST(Approval, OnlyADenialCanFollowADecision) {
  for (const ApprovalStatus before : {approved, denied, used}) {
    for (const ApprovalStatus decision : {approved, denied}) {
      Approval approval = waiting();
      approval.status = before;
      EXPECT_EQ(approval.decide(decision, "admin", "", asked, 15min),
                before == approved && decision == denied);
    }
  }
}

TEST(Approval, IsReadBackAsItWasStored) {
  Approval approval = waiting();
  ASSERT_TRUE(approval.decide(denied, "on-call", "No", asked + 1min, 15min));
  const ShelfPut put = stored(approval, 4, asked + 1min);
  const Approval back = read_approval(put.value).value();
  EXPECT_EQ(back.arguments, approval.arguments);
  EXPECT_EQ(back.decided_at, asked + 1min);
  EXPECT_EQ(stored(back, 4, asked + 1min).value, put.value);
  EXPECT_EQ(place_of_approval("acme", back.id).name, "place");
  EXPECT_FALSE(read_approval(R"({"format":2,"status":"approved"})"));
}

TEST(Board, ATenantsWaitingCallsAreBoundedAndGiveTheirSeatsBack) {
  Board board;
  std::vector<Board::Entry> seats;
  while (auto seat = board.take_seat("acme", start)) seats.push_back(std::move(seat));
  EXPECT_EQ(std::ssize(seats), Board::most_waiting);
  EXPECT_TRUE(board.take_seat("other", start + 5h));
  EXPECT_FALSE(board.take_seat("acme", start + 5h));
  seats.pop_back();
  EXPECT_TRUE(board.take_seat("acme", start + 5h));
}

TEST(Board, AsksComeBackEachMinute) {
  Board board;
  for (int ask = 0; ask < Board::asks_per_minute; ++ask) ASSERT_FALSE(board.take_ask("acme", start));
  EXPECT_EQ(board.take_ask("acme", start + 20s), 40s);
  EXPECT_FALSE(board.take_ask("acme", start + 1min));
}

TEST(Board, TellsOnceThatACircuitHasOpenedAndForgetsATenantThatHasGone) {
  Board board;
  const Tool tool{.full_name = "work/pay", .breaker = BreakerRules{.failures = 1}};
  EXPECT_FALSE(board.note(tool, "acme", Symptom::failed, start));
  EXPECT_EQ(board.circuits_of(tool, start).open_tenants, 1U);
  EXPECT_FALSE(board.circuits_of(tool, start).is_open);
  EXPECT_EQ(board.circuits_of(tool, start + 1h).open_tenants, 0U);

  EXPECT_TRUE(board.note(tool, "other", Symptom::unreachable, start + 1h));
  EXPECT_FALSE(board.note(tool, "other", Symptom::unreachable, start + 1h));
  EXPECT_TRUE(board.circuits_of(tool, start + 1h).is_open);
  EXPECT_FALSE(board.note(tool, "other", Symptom::healthy, start + 2h));
  EXPECT_FALSE(board.circuits_of(tool, start + 2h).is_open);
}

TEST(Board, PassesCannotBeHoarded) {
  Board board;
  for (int request = 0; request < Board::most_passes; ++request) board.earn_passes("acme", start);
  std::int64_t taken = 0;
  while (board.take_pass("acme")) ++taken;
  EXPECT_EQ(taken, Board::most_passes);
  EXPECT_FALSE(board.take_pass("other"));
}

}  // namespace
}  // namespace tokenweir::mcp
