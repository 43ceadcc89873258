// Passes on a message that is not a tool call. It takes no slot and no tool budget, and never queues.
#pragma once

#include <optional>

#include "gateway/call/hold.hpp"
#include "gateway/mcp/trip.hpp"

namespace tokenweir::mcp {

// For its loop's thread alone. The visit must outlive it.
class Errand {
 public:
  Errand(Visit& visit, bool ends_session) : visit_{visit}, ends_session_{ends_session} {}

  void start();
  void on_client_lost(Outcome outcome);

 private:
  bool is_request() const { return !ends_session_ && visit_.message().is_request(); }
  void on_verdict(const Verdict& verdict);
  void on_end(TripEnd end);
  void open_session(TripEnd end);

  Visit& visit_;
  const bool ends_session_;
  std::optional<Hold> hold_;
  std::optional<Trip> trip_;
};

}  // namespace tokenweir::mcp
