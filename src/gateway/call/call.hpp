// One request's path from its head to the start of its course. Used on its loop's thread alone.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gateway/call/course.hpp"

namespace tokenweir {

// The client's connection owns it, and the context too while it follows a background response. Other threads
// hold it only weakly, and post to its loop.
class Call final : public net::Handler, public std::enable_shared_from_this<Call> {
 public:
  Call(Context& context, net::Exchange& exchange, Arrival arrival, Route route)
      : state_{context, exchange, std::move(arrival), std::move(route)} {}

  // Refuses it, or starts to read its body.
  void start(net::Exchange& exchange);

 private:
  std::optional<Verdict> check_credit(const net::Exchange& exchange) const;
  std::optional<Refusal> check_head(const net::RequestHead& head);
  std::optional<Refusal> make_room(Bytes more) override { return state_.submission->lease.grow(more); }
  void on_body(std::string body) override;
  void on_bad_body(Refusal refusal) override { state_.refuse(refusal); }
  void on_drained() override { course_.on_client_drained(); }
  void on_lost(net::Loss loss) override;
  void on_read();

  // In this order, so that each outlives those that view it.
  CallState state_;
  ResponseKeeper responses_{state_};
  Course course_{state_, responses_};
};

}  // namespace tokenweir
