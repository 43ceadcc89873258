// What the steps of one call share. Used on its loop's thread alone.
#pragma once

#include <memory>

#include "gateway/arrival.hpp"
#include "gateway/call/reply.hpp"
#include "gateway/call/submission.hpp"
#include "gateway/routes.hpp"
#include "gateway/telemetry/trace_context.hpp"

namespace tokenweir {

// nginx's code for a client that left before it was answered.
inline constexpr int client_left_status = 499;

Outcome outcome_of(net::Loss loss);

class CallState {
 public:
  CallState(Context& on, net::Exchange& exchange, Arrival how, Route to);

  const Policy& policy() const { return arrival.snapshot->policy(); }
  const Key& key() const { return *arrival.key; }
  Caller caller() const { return {&key(), record.user, arrival.subscriber, record.task}; }

  // Reads the submission: here if it is small, and otherwise on another thread. Then `next` runs on this one,
  // unless the call has ended.
  void read_submission(net::Task next);
  // Names the submission's model in the record.
  void note_model();
  void note_error(const Refusal& error);

  // Each ends a call that has no hold.
  void refuse(const Refusal& refusal, std::string_view headers = {});
  void end_unadmitted(Outcome outcome, int status, std::optional<Duration> retry_after = {});
  // Gives the record to the meter step.
  void meter(bool goes_on = false, std::optional<Duration> retry_after = {});

  // Gives a callback for any thread, which runs `step` on this call's loop if the call is still going. `part`
  // must last as long as the call.
  template <class Part, class Value>
  Later<Value> resume_at(Part& part, void (Part::*step)(Value)) {
    return [this, &loop = context.loop, weak = life, &part, step](Value value) {
      loop.post([this, weak, &part, step, given = std::move(value)]() mutable {
        if (const auto alive = weak.lock(); alive && !ended) (part.*step)(std::move(given));
      });
    };
  }
  // Likewise, and it may be called many times.
  template <class Part>
  net::Task resume_at(Part& part, void (Part::*step)()) {
    return [this, &loop = context.loop, weak = life, &part, step] {
      loop.post([this, weak, &part, step] {
        if (const auto alive = weak.lock(); alive && !ended) (part.*step)();
      });
    };
  }

  Context& context;
  const Arrival arrival;
  const Route route;
  const Instant arrived = instant_now();
  const TraceContext trace;
  UsageRecord record;
  Reply reply;
  std::weak_ptr<net::Handler> life;  // The call that owns this.
  bool ended = false;
  bool is_auxiliary = false;  // The gateway makes it for another call, so no client hears its answer.
  std::optional<Duration> max_wait;
  std::unique_ptr<Submission> submission;  // Null while another thread has it.

 private:
  void on_read(std::unique_ptr<Submission> read);

  const Model* model_ = nullptr;
  net::Task after_reading_;
};

}  // namespace tokenweir
