#include "gateway/call.hpp"

#include <fmt/core.h>

#include "config/plan.hpp"
#include "core/text.hpp"
#include "gateway/identity.hpp"

namespace tokenweir {
namespace {

// Counting this much takes about a millisecond at worst, which an I/O thread can spare.
constexpr Bytes largest_inline_body = kibibytes(16);
constexpr Duration longest_wait_to_be_counted = 30s;

Outcome outcome_of(net::Loss loss) {
  if (loss == net::Loss::slow_reader) return Outcome::slow_reader;
  return loss == net::Loss::shutdown ? Outcome::shutdown : Outcome::client_left;
}

Refusal too_much_to_count(const Key& key) {
  return {.code = ErrorCode::rate_limit_exceeded,
          .message = "Too many large requests are waiting to be counted. Please try again in 5s.",
          .limit = LimitName{.scope = "tenant", .name = key.tenant->name, .meter = "queue"},
          .retry_after = 5s};
}

}  // namespace

Call::Call(Context& context, net::Exchange& exchange, Arrival arrival)
    : context_{context},
      arrival_{std::move(arrival)},
      record_{.time = arrival_.time,
              .request_id = context.new_request_id(),
              .tenant = arrival_.key.tenant->name,
              .project = arrival_.key.project,
              .key = arrival_.key.name,
              .user = user_before_body(arrival_.key, exchange.head().headers),
              .route = arrival_.format.route()},
      reply_{context, exchange, &arrival_.format, record_.request_id} {}

template <class Value>
Later<Value> Call::resume_at(void (Call::*step)(Value)) {
  return [&loop = context_.loop, weak = weak_from_this(), step](Value value) {
    loop.post([weak, step, given = std::move(value)]() mutable {
      if (const auto call = weak.lock(); call && !call->ended_) ((*call).*step)(std::move(given));
    });
  };
}

void Call::start(net::Exchange& exchange) {
  if (const auto refusal = check_head(exchange.head())) return refuse(*refusal);
  if (auto no_credit = check_credit(exchange)) return on_verdict(std::move(*no_credit));

  submission_ =
      std::make_unique<Submission>(arrival_.snapshot, arrival_.key, arrival_.format, context_.shared.buffers);
  exchange.read_body(shared_from_this());
}

// It spares reading and counting a body in vain. For a small one that is here already, it would cost more
// than it spares, and the reservation checks the same.
std::optional<Verdict> Call::check_credit(const net::Exchange& exchange) {
  const auto length = exchange.head().content_length;
  if (length && *length <= std::min(exchange.bytes_at_hand(), kibibytes(1))) return std::nullopt;
  return context_.shared.ledger.check_credit(
      arrival_.snapshot->policy().claims_before_body({&arrival_.key, record_.user, arrival_.subscriber}));
}

std::optional<Refusal> Call::check_head(const net::RequestHead& head) {
  if (const auto coding = head.headers.find("content-encoding");
      coding && !net::equals_ignoring_case(*coding, "identity")) {
    return Refusal{
        .code = ErrorCode::unsupported_encoding,
        .message = fmt::format("The Content-Encoding \"{}\" is not supported. Send the body uncompressed.",
                               printable(*coding))};
  }
  if (const auto text = head.headers.find("x-tokenweir-max-wait-ms")) {
    const auto milliseconds = parse_digits<std::uint64_t>(*text);
    if (!milliseconds) {
      return Refusal{.message = "The header x-tokenweir-max-wait-ms must be a whole number of milliseconds.",
                     .param = "x-tokenweir-max-wait-ms"};
    }
    max_wait_ =
        std::chrono::milliseconds{std::min<std::uint64_t>(*milliseconds, arrival_.key.queue.wait / 1ms)};
  }
  return std::nullopt;
}

void Call::on_body(std::string body) {
  submission_->body = std::move(body);
  if (size_in_bytes(submission_->body) > largest_inline_body) return read_in_turn();
  submission_->read();
  on_read(std::move(submission_));
}

void Call::read_in_turn() {
  context_.shared.large_bodies.submit(
      record_.tenant,
      [submission = std::move(submission_), call = weak_from_this(),
       deadline = instant_now() + longest_wait_to_be_counted, resume = resume_at(&Call::on_read)]() mutable {
        if (call.expired()) return;
        if (instant_now() < deadline) {
          submission->read();
        } else {
          submission->refusal = too_much_to_count(submission->key);
        }
        resume(std::move(submission));
      });
}

void Call::on_read(std::unique_ptr<Submission> submission) {
  submission_ = std::move(submission);
  if (const ParsedRequest* request = submission_->request.get()) {
    record_.stream = request->stream();
    if (record_.user.empty()) record_.user = request->user();
  }
  if (submission_->refusal) return refuse(*submission_->refusal);

  const Model& model = *submission_->model;
  const Ask& ask = submission_->ask;
  model_label_ = model.name;
  record_.model = submission_->request->model();
  record_.upstream = model.upstream->name;
  record_.choices = ask.choices * ask.prompts;
  record_.counted_input = ask.input.best;
  record_.requested_output = ask.output_cap;

  auto plan = plan_request(arrival_.snapshot->policy(), {&arrival_.key, record_.user, arrival_.subscriber},
                           model, record_.model, ask, record_.stream);
  if (const auto* refusal = std::get_if<Refusal>(&plan)) return refuse(*refusal);
  auto& ticket = std::get<Ticket>(plan);
  ticket.id = context_.new_hold_id();
  if (max_wait_) ticket.queue.wait = *max_wait_;

  hold_.emplace(context_.shared.ledger, std::move(ticket), record_);
  if (auto verdict = hold_->reserve(resume_at(&Call::on_verdict))) on_verdict(std::move(*verdict));
}

void Call::on_verdict(Verdict verdict) {
  reply_.rates = verdict.rates;
  if (const auto* refusal = std::get_if<Refusal>(&verdict.answer)) return refuse(*refusal);

  const Grant& grant = std::get<Grant>(verdict.answer);
  const Bound& bound = hold_->ticket().bound;
  record_.queued = grant.waited;
  record_.output_cap = bound.output_cap;
  reply_.queued = grant.waited;
  if (bound.sequences > 0 && bound.output_cap != record_.requested_output)
    reply_.changed_output_cap = bound.output_cap;
  if (grant.shadow_limit) {
    record_.shadow_limit = grant.shadow_limit->text();
    context_.metrics.count_shadow_refusal(record_.tenant, *grant.shadow_limit);
  }
  record_.attempt = 1;
  hold_->use();
  attempt_.emplace(context_, *this, reply_, *submission_, hold_->ticket(), grant, record_.request_id);
}

void Call::extend(Tokens output_total) {
  auto extension =
      context_.shared.ledger.extend(hold_->ticket().id, output_total, resume_at(&Call::on_extended));
  if (extension) on_extended(std::move(*extension));
}

void Call::on_extended(Extension extension) { attempt_->on_extended(std::move(extension)); }

void Call::on_drained() { attempt_->on_client_drained(); }

void Call::on_lost(net::Loss loss) {
  reply_.forget_client();
  if (attempt_) return attempt_->on_client_lost(outcome_of(loss));
  end_unadmitted(outcome_of(loss), client_left_status);
}

void Call::on_concluded(const Conclusion& conclusion) {
  ended_ = true;
  record_.attempt = conclusion.sends;
  record_.outcome = conclusion.outcome;
  record_.status = conclusion.status;
  if (conclusion.error) note_error(*conclusion.error);
  if (conclusion.first_output) record_.first_token = *conclusion.first_output - arrived_;
  record_.duration = instant_now() - arrived_;
  hold_->settle(conclusion.charge);
  context_.meter(record_, model_label_, arrival_.ip);
}

void Call::note_error(const Refusal& error) {
  record_.error_code = name_of(error.code);
  if (error.limit) record_.limit = error.limit->text();
}

void Call::refuse(const Refusal& refusal) {
  note_error(refusal);
  context_.metrics.count_refusal(record_.tenant, refusal);
  end_unadmitted(Outcome::refused, status_of(refusal.code));
  reply_.send_error(refusal);
  submission_.reset();
}

void Call::end_unadmitted(Outcome outcome, int status) {
  ended_ = true;
  hold_.reset();
  record_.outcome = outcome;
  record_.status = status;
  record_.duration = instant_now() - arrived_;
  context_.shared.ledger.record(record_);
  context_.meter(record_, model_label_, arrival_.ip);
}

}  // namespace tokenweir
