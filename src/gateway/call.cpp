#include "gateway/call.hpp"

#include <fmt/core.h>

#include "config/plan.hpp"
#include "core/text.hpp"
#include "gateway/forwarding.hpp"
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

// The same for another tenant's response as for none, so that ids can't be probed.
Refusal no_such_response(std::string param = "") {
  return {
      .code = ErrorCode::not_found,
      .message = "No response with this id was made through this gateway for you, on this model's upstream.",
      .param = std::move(param)};
}

Refusal not_settled_yet() {
  return {.code = ErrorCode::rate_limit_exceeded,
          .message =
              "This background response has not been seen to end. Cancel it if it is running. Please try "
              "again in 2s.",
          .retry_after = 2s};
}

// Empty if the model is no longer, or never was, served where the response is kept.
std::optional<std::size_t> replica_keeping(const StoredResponse& stored, const Model& model) {
  const auto& replicas = model.upstream->pool.replicas;
  const auto found = std::ranges::find(replicas, stored.replica, &Pool::Replica::id);
  if (model.upstream->name != stored.upstream || found == replicas.end()) return std::nullopt;
  return found - replicas.begin();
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
              .route = arrival_.route.format->route()},
      reply_{context, exchange, *arrival_.route.format, record_.request_id} {}

template <class Value>
Later<Value> Call::resume_at(void (Call::*step)(Value)) {
  return [&loop = context_.loop, weak = weak_from_this(), step](Value value) {
    loop.post([weak, step, given = std::move(value)]() mutable {
      if (const auto call = weak.lock(); call && !call->ended_) ((*call).*step)(std::move(given));
    });
  };
}

void Call::start(net::Exchange& exchange) {
  submission_ = std::make_unique<Submission>(arrival_.snapshot, arrival_.key, *arrival_.route.format,
                                             context_.shared.buffers);
  if (const auto refusal = check_head(exchange.head())) return refuse(*refusal);
  if (auto no_credit = check_credit(exchange)) return on_verdict(std::move(*no_credit));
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
  if (const Model* passthrough = arrival_.route.passthrough) {
    if (!arrival_.key.may_use(passthrough->name)) {
      return Refusal{.code = ErrorCode::model_not_allowed, .message = "This key may not use this route."};
    }
    submission_->model = passthrough;
    submission_->model_name = passthrough->name;
  }
  if (const auto coding = head.headers.find("content-encoding");
      coding && !net::equals_ignoring_case(*coding, "identity")) {
    submission_->decoder = net::Decoder::for_coding(*coding);
    if (!submission_->decoder) {
      return Refusal{.code = ErrorCode::unsupported_encoding,
                     .message = fmt::format(
                         "The Content-Encoding \"{}\" is not supported. Use gzip, deflate, zstd or none.",
                         printable(*coding))};
    }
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
  const std::string& id = arrival_.route.response_id;
  if (id.empty()) return read_submission();
  context_.shared.ledger.find_response(record_.tenant, id, resume_at(&Call::on_route_response));
}

void Call::on_route_response(std::optional<StoredResponse> stored) {
  const Model* model = stored ? arrival_.snapshot->policy().find_model(stored->model) : nullptr;
  if (model != nullptr) replica_ = replica_keeping(*stored, *model);
  if (!replica_) return refuse(no_such_response());
  // Once it is deleted, its usage can't be read.
  if (arrival_.route.method == "DELETE" && context_.shared.followed.contains(stored->id))
    return refuse(not_settled_yet());
  submission_->model = model;
  submission_->model_name = std::move(stored->model);
  read_submission();
}

void Call::read_submission() {
  if (size_in_bytes(submission_->body) <= largest_inline_body && !submission_->decoder) {
    submission_->read();
    return on_read(std::move(submission_));
  }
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
  const ParsedRequest* request = submission_->request.get();
  if (request != nullptr) {
    record_.stream = request->stream();
    if (record_.user.empty()) record_.user = request->user();
  }
  if (const Model* model = submission_->model) {
    model_label_ = model->name;
    record_.model = submission_->model_name;
    record_.upstream = model->upstream->name;
  }
  if (submission_->refusal || request == nullptr) return refuse(submission_->refusal.value());

  stores_response_ = request->stores_response();
  background_ = request->background();
  reply_.removed_tools = request->removed_tools();
  if (const std::string_view previous = request->previous_response_id(); !previous.empty()) {
    return context_.shared.ledger.find_response(record_.tenant, std::string{previous},
                                                resume_at(&Call::on_previous_response));
  }
  correct_count();
  reserve();
}

void Call::on_previous_response(std::optional<StoredResponse> stored) {
  if (stored) replica_ = replica_keeping(*stored, *submission_->model);
  if (!replica_) return refuse(no_such_response("previous_response_id"));
  previous_size_ = stored->size;
  Ask& ask = submission_->ask;
  // Another model may split the same text into more tokens than were recorded.
  if (stored->model != record_.model) ask.extras.unseen_input = "previous_response_id";
  ask.input = ask.longest_prompt = {ask.input.best + stored->size, ask.input.upper + stored->size};
  reserve();
}

void Call::correct_count() {
  const Model& model = *submission_->model;
  std::string betas = betas_of(reply_.request()->headers);
  for (const auto& [name, value] : model.upstream->headers) {
    if (name == "anthropic-beta") betas += value;
  }
  submission_->ask.extras.beyond_window |= betas.find("context-1m") != std::string::npos;
  for (const std::string_view part :
       std::initializer_list<std::string_view>{record_.tenant, record_.route, record_.upstream,
                                               model.upstream_model, model.tokenizer, record_.model}) {
    source_.append(part).append(1, '\0');
  }
  // A beta can change how a conversation is rendered. Its digest keeps the name short.
  if (!betas.empty()) source_ += hex(sha256(betas));
  lesson_ = context_.shared.input_sizer.correct(source_, model.terms.exact_tokenizer, submission_->ask);
  // Some versions leave what they had cached out of their count.
  if (lesson_ && model.upstream->kind == UpstreamKind::ollama) lesson_->whole.reset();
}

void Call::reserve() {
  const Ask& ask = submission_->ask;
  record_.choices = ask.choices * ask.prompts;
  record_.counted_input = ask.input.best;
  record_.requested_output = ask.output_cap;

  auto plan = plan_request(arrival_.snapshot->policy(), {&arrival_.key, record_.user, arrival_.subscriber},
                           *submission_->model, record_.model, ask, record_.stream && !background_);
  if (const auto* refusal = std::get_if<Refusal>(&plan)) return refuse(*refusal);
  auto& ticket = std::get<Ticket>(plan);
  ticket.id = context_.new_hold_id();
  ticket.replica = replica_;
  if (max_wait_) ticket.queue.wait = *max_wait_;
  // It must not wait for the slot of the very response that it would cancel.
  if (!arrival_.route.response_id.empty()) ticket.takes_no_slot = true;

  hold_.emplace(context_.shared.ledger, std::move(ticket), record_);
  if (auto verdict = hold_->reserve(resume_at(&Call::on_verdict))) on_verdict(std::move(*verdict));
}

void Call::on_verdict(Verdict verdict) {
  reply_.rates = verdict.rates;
  if (const auto* refusal = std::get_if<Refusal>(&verdict.answer)) return refuse(*refusal);

  const Grant& grant = std::get<Grant>(verdict.answer);
  const Bound& bound = hold_->ticket().bound;
  replica_ = grant.replica;
  record_.queued = grant.waited;
  record_.output_cap = bound.output_cap;
  reply_.queued = grant.waited;
  if (bound.sequences > 0 && bound.output_cap != record_.requested_output) {
    reply_.changed_output_cap = bound.output_cap;
  }
  if (grant.shadow_limit) {
    record_.shadow_limit = grant.shadow_limit->text();
    context_.metrics.count_shadow_refusal(record_.tenant, *grant.shadow_limit);
  }
  record_.attempt = 1;
  hold_->use();
  attempt_.emplace(context_, *this, reply_, *submission_,
                   Dispatch{arrival_.route, hold_->ticket(), grant, record_.request_id});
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

void Call::on_response_id(const std::string& id) {
  if (!is_response_id(id)) return;
  response_id_ = id;
  const Bound& bound = hold_->ticket().bound;
  remember_response(bound.input.upper + bound.reread_input + bound.most_generated());
}

void Call::remember_response(Tokens size) {
  if (response_id_.empty() || !(stores_response_ || background_)) return;
  const Upstream& upstream = *submission_->model->upstream;
  context_.shared.ledger.remember_response({response_id_, record_.tenant, record_.model, upstream.name,
                                            upstream.pool.replicas[*replica_].id, size, record_.time});
}

void Call::on_concluded(const Conclusion& conclusion) {
  ended_ = true;
  record_.attempt = conclusion.sends;
  record_.outcome = conclusion.outcome;
  record_.status = conclusion.status;
  if (conclusion.error) note_error(*conclusion.error);
  if (conclusion.first_output) record_.first_token = *conclusion.first_output - arrived_;
  if (arrival_.route.method == "DELETE" && conclusion.outcome == Outcome::completed) {
    context_.shared.ledger.forget_response(record_.tenant, arrival_.route.response_id);
  }

  // Hanging up does not stop a background response, so unless it can be followed it costs the whole hold.
  const bool may_go_on = background_ && !conclusion.facts.finished && conclusion.charge.basis != Basis::none;
  if (!may_go_on) return settle(conclusion.charge, conclusion.facts);
  if (response_id_.empty() || conclusion.outcome == Outcome::shutdown) return settle(hold_->whole(), {});
  follow();
}

void Call::follow() {
  const Upstream& upstream = *submission_->model->upstream;
  record_.outcome = Outcome::shutdown;  // Unless its end is seen first.
  // No connection bounds how many are followed, so each counts against its tenant's buffers.
  submission_->lease.set(kibibytes(64));
  context_.detached.insert(shared_from_this());
  context_.shared.followed.insert(response_id_);
  follower_ = std::make_unique<Follower>(
      context_, *submission_, upstream.replicas[*replica_].url, response_id_,
      arrived_ + record_.queued + upstream.timeouts.total, [this](const AnswerFacts& facts) {
        record_.outcome = facts.finished && !facts.failed ? Outcome::completed : Outcome::upstream_error;
        Observed observed = observed_in(facts, submission_->key.rules);
        observed.since_sent = instant_now() - arrived_;
        // With no usage, all that it can have generated in that time is paid for.
        observed.engine_cancels = facts.finished;
        settle(charge_for(observed, hold_->ticket().bound, submission_->model->terms), facts);
        context_.shared.followed.erase(response_id_);
        context_.loop.post([self = context_.detached.extract(shared_from_this())] {});
      });
}

void Call::settle(const Charge& charge, const AnswerFacts& facts) {
  if (submission_->model->terms.has_service_tier(facts.service_tier))
    record_.service_tier = facts.service_tier;
  for (const HostedCalls& calls : facts.hosted_calls) record_.hosted_tool_calls += calls.count;
  record_.duration = instant_now() - arrived_;
  if (const auto& usage = facts.usage ? facts.usage : facts.running_usage; usage && lesson_) {
    context_.shared.input_sizer.learn(source_, *lesson_, usage->input);
  }
  // A turn's input leaves out earlier reasoning that a later turn may ask to have back.
  if (facts.usage) remember_response(std::max(facts.usage->input, previous_size_) + facts.usage->output);
  if (const Bound& bound = hold_->ticket().bound; !facts.usage && bound.extras.tools.rounds == 1) {
    const Tokens unseen{submission_->model->terms.max_output_rate};
    remember_response(bound.input.upper + std::min(bound.output_ceiling(), charge.usage.output + unseen));
  }
  hold_->settle(charge);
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
