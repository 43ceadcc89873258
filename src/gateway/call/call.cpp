#include "gateway/call/call.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "gateway/abuse/watch.hpp"
#include "gateway/identity/directory.hpp"
#include "gateway/tasks/tasks.hpp"

namespace tokenweir {

void Call::start(net::Exchange& exchange) {
  state_.life = weak_from_this();
  if (const auto refusal = state_.context.shared.abuse->check(state_.arrival)) return state_.refuse(*refusal);
  if (const auto refusal = check_head(exchange.head())) return state_.refuse(*refusal);
  if (const auto no_credit = check_credit(exchange)) {
    state_.reply.rates = no_credit->rates;
    return state_.refuse(std::get<Refusal>(no_credit->answer));
  }
  exchange.read_body(shared_from_this());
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
  if (submission.refusal || request == nullptr) return state_.refuse(submission.refusal.value());
  const SharedServices& shared = state_.context.shared;
  if (const auto blocked = shared.directory->check_user(state_.key(), record.user, record.time))
    return state_.refuse(*blocked);
  if (!record.task.empty()) shared.tasks->link(record, true);

  if (request->previous_response_id().empty()) return course_.start();
  responses_.find_previous([this] { course_.start(); });
}

void Call::on_lost(net::Loss loss) {
  state_.reply.forget_client();
  course_.on_client_lost(outcome_of(loss));
}

}  // namespace tokenweir
