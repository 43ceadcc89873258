#include "gateway/reuse/tee.hpp"

namespace tokenweir::reuse {
namespace {

using State = Flight::State;

constexpr Bytes lease_step = kibibytes(16);
// How far a call may fall behind a stream that is too large to keep.
constexpr Bytes longest_lag = mebibytes(1);

}  // namespace

Tee::Tee(CallState& call, Owner& owner, Flight& flight, const Terms& terms)
    : call_{call},
      owner_{owner},
      flight_{flight},
      terms_{terms},
      client_{&call.reply.divert(*this)},
      head_{client_->head()},
      peer_{client_->peer()},
      lease_{terms.budget, call.record.tenant, call.policy().edge} {}

// A call is settled before its reply ends, so its record says how it went.
State Tee::verdict(bool is_stream) const {
  const UsageRecord& record = call_.record;
  if (record.attempt == 0 && record.reuse == Reuse::none) return State::abandoned;
  // A background response is answered at once, and its record says `shutdown` until it is seen to end.
  const bool is_complete =
      record.outcome == Outcome::completed || (!is_stream && record.outcome == Outcome::shutdown);
  if (status_ >= 300 || !is_complete) return State::failed;
  return overflowed_ ? State::too_large : State::whole;
}

Answer Tee::facts(Form form) const {
  const UsageRecord& record = call_.record;
  return {.status = status_,
          .form = form,
          .fingerprint = flight_.fingerprint,
          .made = utc_now(),
          .cost = record.cost,
          .input = record.usage.input,
          .output = record.usage.output};
}

void Tee::respond(int status, std::string_view headers, std::string_view body) {
  status_ = status;
  overflowed_ = size_in_bytes(body) > terms_.max_answer;
  const State state = verdict(false);
  Answer answer = facts(Form::whole);
  answer.headers = lasting_headers(headers);
  answer.lacks_body = overflowed_ && flight_.seats() == 0;
  if (!answer.lacks_body) answer.body = body;
  const auto shared = std::make_shared<const Answer>(std::move(answer));
  flight_.end(state, shared);
  owner_.on_recorded(state, shared);
  if (auto* client = std::exchange(client_, nullptr)) client->respond(status, headers, body);
}

void Tee::start_stream(int status, std::string_view headers) {
  status_ = status;
  flight_.start_stream(status, lasting_headers(headers));
  if (client_ != nullptr) client_->start_stream(status, headers);
}

void Tee::record(std::string_view bytes) {
  if (bytes.empty()) return;
  size_ += size_in_bytes(bytes);
  flight_.append(bytes);
  overflowed_ = overflowed_ || size_ > terms_.max_answer ||
                (size_ > lease_.size() && lease_.grow(std::max(lease_step, size_ - lease_.size())));
  if (overflowed_) lease_.set(flight_.trim(longest_lag));
}

void Tee::write(std::string_view bytes) {
  record(bytes);
  if (client_ != nullptr) client_->write(bytes);
}

void Tee::finish(std::string_view last_bytes) {
  record(last_bytes);
  const State state = verdict(true);
  owner_.on_recorded(state, flight_.end_stream(state, facts(terms_.stream_form)));
  lease_.set(Bytes{0});
  if (auto* client = std::exchange(client_, nullptr)) client->finish(last_bytes);
}

// A client that has stopped reading must not hold up those who wait, as long as the answer's size is bounded.
std::size_t Tee::backlog() const {
  return client_ == nullptr || (!overflowed_ && owner_.has_company()) ? 0 : client_->backlog();
}

void Tee::abort() {
  if (flight_.state() == State::running) {
    flight_.end(State::abandoned);
    owner_.on_recorded(State::abandoned, nullptr);
  }
  lease_.set(Bytes{0});
  if (auto* client = std::exchange(client_, nullptr)) client->abort();
}

}  // namespace tokenweir::reuse
