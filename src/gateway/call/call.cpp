#include "gateway/call/call.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "gateway/abuse/watch.hpp"
#include "gateway/identity/directory.hpp"
#include "gateway/reuse/answers.hpp"
#include "gateway/reuse/shortcut.hpp"
#include "gateway/tasks/tasks.hpp"

namespace tokenweir {

Call::Call(Context& context, net::Exchange& exchange, Arrival arrival, Route route)
    : state_{context, exchange, std::move(arrival), std::move(route)} {}

Call::~Call() = default;

void Call::start(net::Exchange& exchange) {
  state_.life = weak_from_this();
  if (const auto refusal = state_.context.shared.abuse->check(state_.arrival)) return refuse_unread(*refusal);
  if (const auto refusal = check_head(exchange.head())) return state_.refuse(*refusal);
  if (const auto no_credit = check_credit(exchange)) {
    state_.reply.rates = no_credit->rates;
    return refuse_unread(std::get<Refusal>(no_credit->answer));
  }
  exchange.read_body(shared_from_this());
}

void Call::refuse_unread(const Refusal& refusal) {
  if (refusal.retry_after && state_.reply.request()->headers.find("x-stainless-retry-count")) {
    state_.context.shared.answers->flights.doubt_retries(
        state_.record.tenant, instant_now() + reuse::retry_span_after(*refusal.retry_after));
  }
  state_.refuse(refusal);
}

// It spares reading and counting a body in vain. For a small one that is here already, it would cost more
// than it spares, and the reservation checks the same.
std::optional<Verdict> Call::check_credit(const net::Exchange& exchange) const {
  const auto length = exchange.head().content_length;
  if (length && *length <= std::min(exchange.bytes_at_hand(), kibibytes(1))) return std::nullopt;
  return state_.context.shared.ledger.check_credit(state_.policy().claims_before_body(state_.caller()));
}

std::optional<Refusal> Call::check_head(const net::RequestHead& head) {
  if (const Model* passthrough = state_.route.passthrough) {
    if (!state_.key().may_use(passthrough->name)) {
      return Refusal{.code = ErrorCode::model_not_allowed, .message = "This key may not use this route."};
    }
    state_.submission->model = passthrough;
    state_.submission->model_name = passthrough->name;
  }
  if (const auto coding = head.headers.find("content-encoding");
      coding && !net::equals_ignoring_case(*coding, "identity")) {
    state_.submission->decoder = net::Decoder::for_coding(*coding);
    if (!state_.submission->decoder) {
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
    state_.max_wait =
        std::chrono::milliseconds{std::min<std::uint64_t>(*milliseconds, state_.key().queue.wait / 1ms)};
  }
  if (auto malformed = begin_reuse_keys(state_.key(), state_.route, head, state_.submission->reuse_keys))
    return malformed;
  return read_task_from_head(state_.key(), head.headers, state_.submission->task);
}

void Call::on_body(std::string body) {
  state_.submission->body = std::move(body);
  const auto read = [this] { state_.read_submission([this] { on_read(); }); };
  if (state_.route.response_id.empty()) return read();
  responses_.find_for_route(read);
}

void Call::on_read() {
  UsageRecord& record = state_.record;
  const Submission& submission = *state_.submission;
  const ParsedRequest* request = submission.request.get();
  if (request != nullptr) {
    record.stream = request->stream();
    if (record.user.empty()) record.user = request->user();
  }
  record.task = submission.task.name;
  state_.note_model();
  if (submission.refusal || request == nullptr) return refuse_unread(submission.refusal.value());
  const SharedServices& shared = state_.context.shared;
  if (const auto blocked = shared.directory->check_user(state_.key(), record.user, record.time))
    return state_.refuse(*blocked);
  if (!record.task.empty()) shared.tasks->link(record, true);

  if (state_.key().cache && !state_.route.is_opaque()) state_.reply.cache = "miss";
  if (!submission.reuse_keys.any()) return set_out();
  shortcut_ = std::make_unique<reuse::Shortcut>(state_, course_, [this] { set_out(); });
  shortcut_->start();
}

void Call::set_out() {
  if (state_.submission->request->previous_response_id().empty()) return course_.start();
  responses_.find_previous([this] { course_.start(); });
}

void Call::on_drained() {
  if (shortcut_) shortcut_->on_client_drained();
  course_.on_client_drained();
}

void Call::on_lost(net::Loss loss) {
  if (shortcut_) return shortcut_->on_client_lost(outcome_of(loss));
  state_.reply.forget_client();
  course_.on_client_lost(outcome_of(loss));
}

}  // namespace tokenweir
