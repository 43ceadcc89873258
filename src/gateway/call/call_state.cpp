#include "gateway/call/call_state.hpp"

#include "config/settings/watch.hpp"
#include "core/text.hpp"
#include "gateway/identity/identity.hpp"

namespace tokenweir {
namespace {

// Counting this much takes about a millisecond at worst, which an I/O thread can spare.
constexpr Bytes largest_inline_body = kibibytes(16);
constexpr Duration longest_wait_to_be_counted = 30s;

Refusal too_much_to_count(const Key& key) {
  return {.code = ErrorCode::rate_limit_exceeded,
          .message = "Too many large requests are waiting to be counted. Please try again in 5s.",
          .limit = LimitName{.scope = "tenant", .name = key.tenant->name, .meter = "queue"},
          .retry_after = 5s};
}

std::optional<Ratio> trace_sample(const Policy& policy) {
  return policy.watch->tracing ? std::optional{policy.watch->tracing->sample} : std::nullopt;
}

}  // namespace

Outcome outcome_of(net::Loss loss) {
  if (loss == net::Loss::slow_reader) return Outcome::slow_reader;
  return loss == net::Loss::shutdown ? Outcome::shutdown : Outcome::client_left;
}

CallState::CallState(Context& on, net::Exchange& exchange, Arrival how, Route to)
    : context{on},
      arrival{std::move(how)},
      route{std::move(to)},
      trace{trace_context_of(exchange.head().headers, trace_sample(policy()), context.random)},
      record{.time = arrival.time,
             .request_id = context.new_request_id(),
             .client_retries = parse_digits<std::uint16_t>(
                                   exchange.head().headers.find("x-stainless-retry-count").value_or(""))
                                   .value_or(0),
             .tenant = key().tenant->name,
             .project = key().project,
             .key = key().name,
             .user = user_before_body(key(), exchange.head().headers),
             .route = route.format->route()},
      reply{context, exchange, *route.format, record.request_id},
      submission{std::make_unique<Submission>(arrival.snapshot, arrival.key, *route.format,
                                              context.shared.buffers)} {}

void CallState::read_submission(net::Task next) {
  if (size_in_bytes(submission->body) <= largest_inline_body && !submission->decoder) {
    submission->read();
    return next();
  }
  after_reading_ = std::move(next);
  context.shared.large_bodies.submit(
      record.tenant,
      [unread = std::move(submission), call = life, deadline = instant_now() + longest_wait_to_be_counted,
       resume = resume_at(*this, &CallState::on_read)]() mutable {
        if (call.expired()) return;
        if (instant_now() < deadline) {
          unread->read();
        } else {
          unread->refusal = too_much_to_count(unread->key);
        }
        resume(std::move(unread));
      });
}

void CallState::on_read(std::unique_ptr<Submission> read) {
  submission = std::move(read);
  std::exchange(after_reading_, nullptr)();
}

void CallState::note_model() {
  model_ = submission->model;
  if (model_ == nullptr) return;
  record.model = submission->model_name;
  record.upstream = model_->upstream->name;
}

void CallState::note_error(const Refusal& error) {
  record.error_code = name_of(error.code);
  if (error.limit) record.limit = error.limit->text();
}

void CallState::refuse(const Refusal& refusal, std::string_view headers) {
  note_error(refusal);
  context.metrics.count_refusal(record.tenant, refusal);
  end_unadmitted(Outcome::refused, status_of(refusal.code), refusal.retry_after);
  reply.send_error(refusal, headers);
  submission.reset();
}

void CallState::end_unadmitted(Outcome outcome, int status, std::optional<Duration> retry_after) {
  ended = true;
  record.outcome = outcome;
  record.status = status;
  record.duration = instant_now() - arrived;
  context.shared.ledger.record(record);
  meter(false, retry_after);
}

void CallState::meter(bool goes_on, std::optional<Duration> retry_after) {
  context.meter(record, {.arrival = &arrival,
                         .ip = arrival.ip,
                         .model = model_,
                         .sketch = submission ? &submission->sketch : nullptr,
                         .trace = &trace,
                         .retry_after = is_auxiliary ? std::nullopt : retry_after,
                         .goes_on = goes_on});
}

}  // namespace tokenweir
