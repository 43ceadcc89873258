// One request's path from its body to its record: parse, bound, admit, relay, settle, meter. Used on its
// loop's thread alone.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gateway/attempt.hpp"
#include "gateway/follower.hpp"
#include "gateway/hold.hpp"

namespace tokenweir {

// What is known of a request when its head has come.
struct Arrival {
  std::shared_ptr<const Snapshot> snapshot;
  Route route;
  const Key& key;
  std::string ip;          // For the log.
  std::string subscriber;  // What per-address limits count under.
  Time time;
};

// The client's connection owns it, and the context too while it follows a background response. Other threads
// hold it only weakly, and post to its loop.
class Call final : public net::Handler, public Attempt::Owner, public std::enable_shared_from_this<Call> {
 public:
  Call(Context& context, net::Exchange& exchange, Arrival arrival);

  // Refuses it, or starts to read its body.
  void start(net::Exchange& exchange);

 private:
  std::optional<Verdict> check_credit(const net::Exchange& exchange);
  std::optional<Refusal> check_head(const net::RequestHead& head);
  std::optional<Refusal> make_room(Bytes more) override { return submission_->lease.grow(more); }
  void on_body(std::string body) override;
  void on_bad_body(Refusal refusal) override { refuse(refusal); }
  void on_drained() override;
  void on_lost(net::Loss loss) override;

  void on_route_response(std::optional<StoredResponse> stored);
  void read_submission();
  void on_read(std::unique_ptr<Submission> submission);
  void on_previous_response(std::optional<StoredResponse> stored);
  void correct_count();
  void reserve();
  void on_verdict(Verdict verdict);

  void extend(Tokens output_total) override;
  void on_extended(Extension extension);
  void on_response_id(const std::string& id) override;
  void on_concluded(const Conclusion& conclusion) override;
  void follow();
  void settle(const Charge& charge, const AnswerFacts& facts);
  void remember_response(Tokens size);

  void refuse(const Refusal& refusal);
  // Ends a call that was never admitted.
  void end_unadmitted(Outcome outcome, int status);
  void note_error(const Refusal& error);

  // Gives a callback for any thread, which runs `step` on this call's loop if the call is still going.
  template <class Value>
  Later<Value> resume_at(void (Call::*step)(Value));

  Context& context_;
  const Arrival arrival_;
  const Instant arrived_ = instant_now();
  UsageRecord record_;
  Reply reply_;
  std::string_view model_label_;  // The policy's name or pattern.
  std::optional<Duration> max_wait_;
  bool ended_ = false;

  std::string source_;  // What its input count is learned under.
  std::optional<Lesson> lesson_;
  std::optional<std::size_t> replica_;  // Before admission, set only if no other will do.
  Tokens previous_size_;                // Of the response that it continues.
  bool stores_response_ = false;
  bool background_ = false;
  std::string response_id_;  // Of the response that it made.

  // In this order, so that each outlives those that view it.
  std::unique_ptr<Submission> submission_;  // Null while another thread has it.
  std::optional<Hold> hold_;
  std::optional<Attempt> attempt_;
  std::unique_ptr<Follower> follower_;
};

}  // namespace tokenweir
