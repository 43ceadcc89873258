// One `tools/call`: cleared, admitted, sent, settled and answered.
#pragma once

#include <optional>

#include "gateway/call/hold.hpp"
#include "gateway/mcp/approval_gate.hpp"
#include "gateway/mcp/operation.hpp"
#include "gateway/mcp/trip.hpp"

namespace tokenweir::mcp {

// For its loop's thread alone. The visit must outlive it.
//
// While it waits for a person, or for a like call to end, it holds nothing. Its operation id and its approval
// are taken only after the ledger's grant, so that a refusal wastes neither.
class ToolCall {
 public:
  ToolCall(Visit& visit, const std::optional<std::string>& operation_id);

  void start();
  void on_client_lost(Outcome outcome);

 private:
  enum class Stage {
    uncommitted,  // It can be dropped at any moment.
    committed,    // The store or the server may know of it, so it must see itself out.
    closing,
  };
  using Step = void (ToolCall::*)();

  const Tool& tool() const { return *visit_.tool; }

  // Up to sending, in order.
  void check_operation();
  void check_approval();
  void admit();
  void on_verdict(const Verdict& verdict);
  void commit();
  void use_approval();
  void send();

  Cleared or_else_wait(Step step);
  void wait();
  void after(Duration delay, Step step);
  void add_operation_header();
  Refusal circuit_is_open(Duration wait) const;

  // The ways to end.
  void replay();
  void on_trip_end(TripEnd end);
  void note_symptom(Symptom symptom);
  std::optional<Duration> wait_before_retry(const TripEnd& end);
  void settle(const TripEnd& end, bool goes_on);
  void give_up(const Refusal& refusal);
  void interrupt(Outcome outcome);
  void close(TripEnd end);

  Visit& visit_;
  Stage stage_ = Stage::uncommitted;
  std::optional<Operation> operation_;
  std::optional<ApprovalGate> gate_;
  Board::Entry cancellable_;
  Board::Entry seat_;
  Duration poll_ = 25ms;
  std::optional<Outcome> interruption_;  // It came while the store had the turn.

  std::optional<Instant> task_ends_;
  Instant deadline_ = Instant::max();  // Of all its attempts together.
  Bytes room_;                         // What is set aside for its result.
  std::optional<TripEnd> end_;         // Of its latest attempt.
  bool may_have_run_ = false;
  FirstResult result_;

  Step step_ = nullptr;
  net::Timer timer_;
  net::Timer heartbeat_;
  std::optional<Hold> hold_;
  std::optional<Trip> trip_;
};

}  // namespace tokenweir::mcp
