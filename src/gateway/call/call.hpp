// One request's path from its head to the start of its course. Used on its loop's thread alone.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gateway/call/course.hpp"

namespace tokenweir {

namespace reuse {
class Shortcut;  // NOLINT(cppcoreguidelines-virtual-class-destructor): it is final.
}

// The client's connection owns it, and the context while it goes on without one. Other threads hold it only
// weakly, and post to its loop.
class Call final : public net::Handler, public std::enable_shared_from_this<Call> {
 public:
  Call(Context& context, net::Exchange& exchange, Arrival arrival, Route route);
  ~Call() override;

  // Refuses it, or starts to read its body.
  void start(net::Exchange& exchange);

 private:
  void refuse_unread(const Refusal& refusal);
  std::optional<Verdict> check_credit(const net::Exchange& exchange) const;
  std::optional<Refusal> check_head(const net::RequestHead& head);
  std::optional<Refusal> make_room(Bytes more) override { return state_.submission->lease.grow(more); }
  void on_body(std::string body) override;
  void on_bad_body(Refusal refusal) override { refuse_unread(refusal); }
  void on_drained() override;
  void on_lost(net::Loss loss) override;
  void on_read();
  void set_out();

  // In this order, so that each outlives those that view it.
  CallState state_;
  ResponseKeeper responses_{state_};
  Course course_{state_, responses_};
  std::unique_ptr<reuse::Shortcut> shortcut_;  // Null for a request that nothing could be shared with.
};

}  // namespace tokenweir
