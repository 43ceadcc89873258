// Answers a call with another's answer, for a request credit. Used on its loop's thread alone.
#pragma once

#include <optional>

#include "gateway/call/call_state.hpp"
#include "gateway/call/hold.hpp"
#include "gateway/reuse/flight.hpp"

namespace tokenweir::reuse {

// It must last as long as the call, which it ends. Only one of `serve` and `follow` is called, once.
class Replay {
 public:
  explicit Replay(CallState& call) : call_{call} {}

  void serve(SharedAnswer answer, Reuse how, bool is_failure = false);
  // Passes on a stream that has started, from its beginning. The seat must last until the call ends.
  void follow(Flight::Seat& seat);
  // Writes what has come, as far as the client takes it.
  void pump();
  // Ends the call if anything has been sent.
  void on_client_lost(Outcome outcome);

  bool has_begun() const { return how_ != Reuse::none; }

 private:
  void reserve(Reuse how);
  void on_verdict(Verdict verdict);
  std::string headers_for(std::string headers) const;
  void settle(Outcome outcome, const Answer* whole);

  CallState& call_;
  Reuse how_ = Reuse::none;
  SharedAnswer answer_;
  bool is_failure_ = false;
  Flight::Seat* seat_ = nullptr;
  bool is_streaming_ = false;
  std::optional<Hold> hold_;
};

}  // namespace tokenweir::reuse
