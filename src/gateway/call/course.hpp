// A call from the moment that it has been read: admit, relay and settle, once for each attempt. Used on its
// loop's thread alone.
#pragma once

#include <optional>
#include <string>

#include "gateway/call/attempt.hpp"
#include "gateway/call/hold.hpp"
#include "gateway/call/itinerary.hpp"
#include "gateway/call/response_keeper.hpp"

namespace tokenweir {

// What it is given must outlive it.
class Course final : public Attempt::Owner {
 public:
  Course(CallState& call, ResponseKeeper& responses) : call_{call}, responses_{responses} {}

  // Requires a submission that was read without a refusal, and a reply that is not over.
  void start();
  void on_client_drained();
  // Ends the call wherever it has got to, even before `start`.
  void on_client_lost(Outcome outcome);

 private:
  // In course.cpp: from choosing an upstream to sending.
  void set_out();
  void on_model_read();
  void correct_count();
  void reserve();
  std::variant<Ticket, Refusal> plan();
  void on_late_verdict(Verdict verdict);
  void on_verdict(Verdict verdict);
  void on_refused(const Refusal& refusal);
  bool fall_back();
  bool shorten(NanoUsd money_left);
  void dispatch();
  void give_up(const Refusal& refusal);
  Stop next_stop() const;
  Duration longest_wait() const;
  void after(Duration delay, void (Course::*step)());

  // In course_end.cpp: from an attempt's end to the next one, or to the call's.
  void extend(Tokens output_total) override;
  void on_extended(Extension extension);
  void on_response_id(const std::string& id) override;
  void on_concluded(const Conclusion& conclusion) override;
  void on_setback(const Conclusion& conclusion);
  std::optional<Duration> wait_before_retry(const Diagnosis& diagnosis);
  void retry();
  void deliver_setback();
  void settle_or_follow(const Conclusion& conclusion);
  void settle(const Charge& charge, const AnswerFacts& facts, bool goes_on = false);

  CallState& call_;
  ResponseKeeper& responses_;
  Itinerary itinerary_;
  std::vector<bool> avoided_;
  std::optional<Refusal> first_refusal_;  // What the client hears if no way round it works.
  std::optional<Tokens> shortened_cap_;
  int shortenings_ = 0;

  std::string source_;  // What its input count is learned under.
  std::optional<Lesson> lesson_;
  Instant waiting_since_;
  Grant grant_;
  Instant granted_;
  bool has_side_effects_ = false;

  std::int64_t retries_ = 0;
  Instant deadline_ = Instant::max();  // For all attempts together.
  bool deadline_is_tasks_ = false;
  std::unique_ptr<Setback> setback_;  // The last attempt's.
  bool out_of_retries_ = false;

  void (Course::*step_)() = nullptr;
  net::Timer timer_{call_.context.loop, [this] { (this->*step_)(); }};
  std::optional<Hold> hold_;
  std::optional<Attempt> attempt_;  // It views the hold.
};

}  // namespace tokenweir
