#include "gateway/mcp/visit.hpp"

#include "config/plan.hpp"
#include "config/settings/watch.hpp"
#include "gateway/identity/identity.hpp"
#include "gateway/mcp/access.hpp"
#include "gateway/reply_headers.hpp"
#include "store/store.hpp"

namespace tokenweir::mcp {
namespace {

std::optional<Ratio> trace_sample(const Policy& policy) {
  return policy.watch->tracing ? std::optional{policy.watch->tracing->sample} : std::nullopt;
}

}  // namespace

Refusal store_failed() {
  return {.code = ErrorCode::store_unavailable,
          .message = "The gateway cannot reach its store. Please try again in 1s.",
          .retry_after = 1s};
}

Visit::Visit(Context& on, Board& shared_board, net::Exchange& exchange, Arrival how)
    : context{on},
      board{shared_board},
      arrival{std::move(how)},
      trace{trace_context_of(exchange.head().headers, trace_sample(policy()), context.random)},
      record{.time = arrival.time,
             .request_id = context.new_request_id(),
             .tenant = key().tenant->name,
             .project = key().project,
             .key = key().name,
             .user = user_before_body(key(), exchange.head().headers),
             .route = "/mcp"},
      responder{exchange},
      letter{std::make_shared<Letter>(context.shared.buffers, arrival)} {
  net::append_header(responder.headers, "x-request-id", record.request_id);
}

Shelf& Visit::shelf() const { return context.shared.store.shelf(); }

std::string Visit::name_of_request(std::string_view id) const {
  return digest_name({record.tenant, server->name, session, id});
}

Ticket Visit::light_ticket() {
  Ticket ticket = plain_ticket(policy(), {&key(), record.user, arrival.subscriber});
  ticket.id = context.new_hold_id();
  ticket.queue.wait = Duration{};
  ticket.takes_no_slot = true;
  return ticket;
}

const Refusal* Visit::note(const Verdict& verdict) {
  rates_ = verdict.rates;
  if (const auto* grant = std::get_if<Grant>(&verdict.answer)) record.queued += grant->waited;
  return std::get_if<Refusal>(&verdict.answer);
}

void Visit::note_shadow(const std::optional<LimitName>& limit) {
  if (!limit) return;
  record.shadow_limit = limit->text();
  context.metrics.count_shadow_refusal(record.tenant, *limit);
}

void Visit::note_error(const Refusal& error) {
  record.error_code = name_of(error.code);
  if (error.limit) record.limit = error.limit->text();
}

void Visit::record_unadmitted(Outcome outcome, int status, std::optional<Duration> retry_after) {
  record.outcome = outcome;
  record.status = status;
  record.duration = instant_now() - arrived;
  context.shared.ledger.record(record);
  meter(false, retry_after);
}

void Visit::record_refusal(const Refusal& refusal) {
  note_error(refusal);
  context.metrics.count_refusal(record.tenant, refusal);
  record_unadmitted(Outcome::refused, status_of(refusal.code), refusal.retry_after);
}

void Visit::meter(bool goes_on, std::optional<Duration> retry_after) {
  context.meter(record, {.arrival = &arrival,
                         .ip = arrival.ip,
                         .trace = &trace,
                         .retry_after = retry_after,
                         .goes_on = goes_on});
}

void Visit::answer(int status, const Payload& payload) { end(status, response(id, payload)); }

void Visit::answer_empty(int status) { end(status, ""); }

void Visit::answer_error(const Refusal& error, Effect effect) {
  if (is_tool_call) return answer(200, tool_error(error, effect));
  append_refusal_headers(responder.headers, error);
  answer(status_of(error.code), protocol_error(error));
}

void Visit::refuse(const Refusal& refusal) {
  record_refusal(refusal);
  answer_error(refusal);
}

void Visit::reject(const Rejection& rejection) {
  const bool is_unserved = rejection.code == RpcCode::method_not_found;
  record_refusal({.code = is_unserved ? ErrorCode::not_found : ErrorCode::invalid_request});
  answer(rejection.status, protocol_error(rejection));
}

void Visit::end(int status, std::string_view message) {
  ended_ = true;
  append_rate_headers(responder.headers, rates_);
  if (is_tool_call) net::append_header(responder.headers, "x-tokenweir-queue-ms", record.queued / 1ms);
  responder.finish(status, message);
  if (!detached_) return;
  // Its last owner must not let go while it is on the stack.
  context.loop.post([&all = context.detached, weak = life] { all.erase(weak.lock()); });
}

void Visit::detach() {
  detached_ = true;
  context.detached.insert(life.lock());
}

}  // namespace tokenweir::mcp
