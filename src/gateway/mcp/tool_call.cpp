#include "gateway/mcp/tool_call.hpp"

#include <fmt/core.h>

#include "config/plan.hpp"
#include "gateway/health/upstream_health.hpp"
#include "gateway/identity/directory.hpp"
#include "gateway/mcp/access.hpp"
#include "gateway/tasks/task.hpp"

namespace tokenweir::mcp {
namespace {

// Well within the idle timeouts of clients, and of proxies in front of us.
constexpr Duration between_heartbeats = 15s;
constexpr Duration slowest_poll = 500ms;

}  // namespace

ToolCall::ToolCall(Visit& visit, const Tool& tool, const std::optional<std::string>& operation_id)
    : visit_{visit},
      tool_{tool},
      timer_{visit.context.loop, [this] { (this->*step_)(); }},
      heartbeat_{visit.context.loop, [this] {
                   visit_.responder.keep_alive();
                   if (visit_.responder.can_stream()) heartbeat_.set_in(between_heartbeats);
                 }} {
  if (tool.confirm) gate_.emplace(visit);
  if (!operation_id) return;
  operation_.emplace(visit, tool, *operation_id);
  net::append_header(visit.upstream_headers, "idempotency-key", operation_->name());
}

void ToolCall::start() {
  if (!visit_.session.empty()) {
    cancellable_ = visit_.board.enlist(
        visit_.name_of_request(visit_.id),
        [tell = visit_.then<Outcome>([this](Outcome outcome) { interrupt(outcome); })]() mutable {
          if (tell) std::exchange(tell, nullptr)(Outcome::client_left);
        });
  }
  heartbeat_.set_in(between_heartbeats);
  check_operation();
}

void ToolCall::after(Duration delay, Step step) {
  step_ = step;
  timer_.set_in(delay);
}

Cleared ToolCall::or_else_wait(Step step) {
  return [this, step](const Clearance& clearance) {
    if (const auto* refusal = std::get_if<Refusal>(&clearance)) return give_up(*refusal);
    if (std::holds_alternative<Go>(clearance)) return (this->*step)();
    hold_.reset();
    if (!operation_) return wait();
    operation_->release([this] { wait(); });
  };
}

void ToolCall::wait() {
  stage_ = Stage::uncommitted;
  if (interruption_) return interrupt(*interruption_);
  if (visit_.responder.request() == nullptr) return interrupt(Outcome::client_left);
  if (visit_.context.shared.draining) {
    return give_up({.code = ErrorCode::server_is_overloaded,
                    .message = "The gateway is stopping. Repeat the call, and it will go on waiting.",
                    .retry_after = 1s});
  }
  if (!seat_) seat_ = visit_.board.take_seat(visit_.record.tenant, instant_now());
  if (!seat_) {
    return give_up(
        {.code = ErrorCode::rate_limit_exceeded,
         .message = "Too many of your calls are waiting already. Please try again in 5s.",
         .limit = LimitName{.scope = "tenant", .name = visit_.record.tenant, .meter = "waiting_calls"},
         .retry_after = 5s});
  }
  poll_ = std::min(2 * poll_, slowest_poll);
  visit_.record.queued += poll_;
  after(poll_, &ToolCall::check_operation);
}

void ToolCall::check_operation() {
  if (!operation_) return check_approval();
  operation_->look(or_else_wait(&ToolCall::check_approval));
}

void ToolCall::check_approval() {
  if (operation_ && operation_->first()) return replay();
  if (!gate_) return admit();
  gate_->look(or_else_wait(&ToolCall::admit));
}

// In the time that a person takes, a key can be revoked or lose its tool.
std::optional<Refusal> ToolCall::check_caller_again() const {
  const auto snapshot = visit_.board.snapshot();
  Directory& directory = *visit_.context.shared.directory;
  const Time now = utc_now();
  auto identity = directory.identify(*snapshot, visit_.responder.request()->headers, now);
  if (auto* refusal = std::get_if<Refusal>(&identity)) return std::move(*refusal);
  const Key& key = *std::get<0>(identity);
  const McpServer* server = find_server(snapshot->policy(), visit_.server->name);
  if (server == nullptr || find_allowed_tool(*server, key, tool_.name) == nullptr)
    return tool_not_allowed(tool_.name);
  return directory.check_user(key, visit_.record.user, now);
}

Refusal ToolCall::circuit_is_open(Duration wait) const {
  return {.code = ErrorCode::upstream_unavailable,
          .message = fmt::format("This tool keeps failing. Please try again in {}.",
                                 duration_text(std::chrono::ceil<std::chrono::seconds>(wait))),
          .limit = LimitName{.scope = "tool", .name = tool_.full_name, .meter = "breaker"},
          .retry_after = wait};
}

void ToolCall::admit() {
  const Instant now = instant_now();
  if (seat_ && !end_) {
    if (const auto refusal = check_caller_again()) return give_up(*refusal);
  }
  if (const auto wait = visit_.board.closure(tool_, visit_.record.tenant, now))
    return give_up(circuit_is_open(*wait));

  Ticket ticket = plain_ticket(visit_.policy(), visit_.caller());
  ticket.id = visit_.context.new_hold_id();
  if (!tool_.limits.limits.empty()) ticket.claims.push_back({&tool_.limits, tool_.limits.name});
  ticket.counts = {.retries = end_ ? 1 : 0, .tool_calls = 1, .tool_units = tool_.units};
  ticket.bound.money = tool_.price_per_call;
  ticket.queue.wait = std::min(ticket.queue.wait, visit_.max_wait);
  if (end_) ticket.queue.wait = std::clamp<Duration>(deadline_ - now, Duration{}, ticket.queue.wait);

  hold_.emplace(visit_.context.shared.ledger, std::move(ticket), visit_.record);
  const auto next = [this](const Verdict& verdict) {
    if (stage_ != Stage::closing) on_verdict(verdict);
  };
  if (const auto verdict = hold_->reserve(visit_.then<Verdict>(next))) next(*verdict);
}

void ToolCall::on_verdict(const Verdict& verdict) {
  if (const Refusal* refusal = visit_.note(verdict)) return give_up(*refusal);
  const auto& grant = std::get<Grant>(verdict.answer);
  const std::string& task = visit_.record.task;
  if (const auto left = task_time_left(visit_.key(), task, grant)) {
    if (*left <= Duration{}) return give_up(task_out_of_time(visit_.key(), task));
    task_ends_ = instant_now() + *left;
  }
  // Nobody is asked about a call that the limits would refuse.
  if (gate_ && !gate_->is_approved()) {
    hold_.reset();
    // An approval that has been stored must be announced.
    stage_ = Stage::committed;
    visit_.detach();
    return gate_->ask(or_else_wait(&ToolCall::check_operation));
  }
  visit_.note_shadow(shadow_limit_of(visit_.key(), TaskReading{.name = task}, grant));
  if (end_) return send();
  commit();
}

void ToolCall::commit() {
  // A result that has been paid for is then never lost for want of memory.
  if (!std::exchange(has_room_, true)) {
    if (const auto full = visit_.letter->lease.grow(tool_.max_result)) return give_up(*full);
  }
  stage_ = Stage::committed;
  visit_.detach();
  if (!operation_) return use_approval();
  operation_->claim(or_else_wait(&ToolCall::use_approval));
}

void ToolCall::use_approval() {
  if (!gate_) return send();
  gate_->use(or_else_wait(&ToolCall::send));
}

void ToolCall::send() {
  UsageRecord& record = visit_.record;
  const Instant now = instant_now();
  if (interruption_) {
    stage_ = Stage::uncommitted;
    return interrupt(*interruption_);
  }
  if (task_ends_ && now >= *task_ends_) return give_up(task_out_of_time(visit_.key(), record.task));
  if (now >= deadline_) return give_up({.code = ErrorCode::upstream_timeout});
  if (const auto wait = visit_.board.pass(tool_, record.tenant, now)) return give_up(circuit_is_open(*wait));
  if (!end_) {
    deadline_ = now + tool_.timeout;
    visit_.context.shared.health->note_call(visit_.key());
    visit_.board.earn_passes(record.tenant, now);
  }
  seat_.reset();

  TripTerms terms{.timeout = deadline_ - now,
                  .max_result = tool_.max_result,
                  .has_room = true,
                  .may_repeat = tool_.read_only};
  if (task_ends_ && *task_ends_ < deadline_) {
    terms.timeout = *task_ends_ - now;
    terms.on_timeout = task_out_of_time(visit_.key(), record.task);
  }
  ++record.attempt;
  // Unless its end is seen first.
  record.outcome = Outcome::shutdown;
  record.status = left_status;
  hold_->use();
  trip_.emplace(visit_, std::move(terms), [this](TripEnd end) { on_trip_end(std::move(end)); });
}

}  // namespace tokenweir::mcp
