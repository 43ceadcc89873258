#include "gateway/reuse/shortcut.hpp"

#include "gateway/reuse/answers.hpp"
#include "store/store.hpp"

namespace tokenweir::reuse {
namespace {

using State = Flight::State;

constexpr std::size_t most_duplicates = 64;
// An SDK does not retry a stream that it has begun to read, so the recording of a long one is of no use.
constexpr Bytes longest_sdk_stream = kibibytes(256);
// How long an answer waits for the SDK that timed out on it.
constexpr Duration orphan_ttl = 30s;

Refusal key_reused() {
  return {.code = ErrorCode::idempotency_key_reused,
          .message = "This Idempotency-Key was used for a different request. Use a new key for each request.",
          .param = "Idempotency-Key"};
}

Refusal key_unchecked() {
  return {.code = ErrorCode::store_unavailable,
          .message =
              "The gateway cannot tell whether this Idempotency-Key has been used. Please try again in 1s.",
          .retry_after = 1s};
}

Refusal too_many_duplicates(const std::string& tenant) {
  return {
      .code = ErrorCode::rate_limit_exceeded,
      .message = "Too many duplicates of this request are waiting for its answer. Please try again in 1s.",
      .limit = LimitName{.scope = "tenant", .name = tenant, .meter = "duplicates"},
      .retry_after = 1s};
}

// The store counts a little more than the body, and refuses what passes a tenant's whole share.
Bytes largest_answer(const AnswerRoom& room) {
  return std::min(room.max_answer, Bytes{room.max_per_tenant.of(room.max_size.n)} - kibibytes(2));
}

Place place_of(const UsageRecord& record, const ReuseKeys& keys) {
  if (keys.repeat == ReuseKeys::Repeat::by_key)
    return {record.tenant, Purpose::key, sha256(keys.idempotency_key)};
  std::string sender{keys.fingerprint.begin(), keys.fingerprint.end()};
  for (const std::string* part : {&record.project, &record.key, &record.task, &record.user})
    sender.append(*part) += '\0';
  return {record.tenant, Purpose::retry, sha256(sender)};
}

}  // namespace

void Shortcut::start() { keys_.repeat == ReuseKeys::Repeat::never ? visit_cache() : board(); }

void Shortcut::board() {
  Flights& flights = call_.context.shared.answers->flights;
  const std::int64_t retries = call_.record.client_retries;
  Place place = place_of(call_.record, keys_);
  Boarding boarding = has_key() ? flights.board(place, keys_.fingerprint, instant_now())
                                : flights.board_try(place, retries, instant_now());
  if (!boarding.leads) return join(std::move(boarding.flight));

  lead_.emplace(call_, std::move(place), std::move(boarding.flight));
  lead_->flight().on_seats_changed(call_.resume_at(*this, &Shortcut::on_seats_changed));
  start_recording();
  if (!has_key() && (retries == 0 || !boarding.is_unknown)) return visit_cache();
  search_.start(lead_->place(), keys_.fingerprint,
                has_key() ? Search::Manner::await_or_claim : Search::Manner::await,
                [this](Search::Result result) { on_searched(std::move(result)); });
}

void Shortcut::join(std::shared_ptr<Flight> flight) {
  if (has_key() && flight->fingerprint != keys_.fingerprint) return ask_whose_key();
  if (flight->seats() >= most_duplicates) return call_.refuse(too_many_duplicates(call_.record.tenant));
  seat_.emplace(std::move(flight), call_.resume_at(*this, &Shortcut::on_news));
  on_news();
}

// The other request may itself be about to learn from the store that the key is this one's.
void Shortcut::ask_whose_key() {
  if (std::exchange(has_asked_, true)) return call_.refuse(key_reused());
  search_.start(place_of(call_.record, keys_), keys_.fingerprint, Search::Manner::await,
                [this](const Search::Result& result) {
                  if (const auto refusal = refusal_after(result)) return call_.refuse(*refusal);
                  result.answer ? replay(result.answer, false) : board();
                });
}

std::optional<Refusal> Shortcut::refusal_after(const Search::Result& result) const {
  if (!has_key()) return std::nullopt;
  if (result.is_other_request || (result.answer && result.answer->fingerprint != keys_.fingerprint))
    return key_reused();
  return result.has_failed ? std::optional{key_unchecked()} : std::nullopt;
}

void Shortcut::on_news() {
  if (replay_.has_begun()) return replay_.pump();
  if (!seat_) return;
  const Flight::News news = seat_->read(0);
  if (news.state == State::running && !news.is_missed) {
    if (news.is_streaming) replay_.follow(*seat_);
    return;
  }
  seat_.reset();
  if (news.state == State::abandoned) return board();
  if (news.is_missed) return on_too_large();
  replay(news.answer, news.state == State::failed);
}

void Shortcut::on_searched(Search::Result result) {
  if (const auto refusal = refusal_after(result)) return call_.refuse(*refusal);
  if (!result.answer) {
    lead_->hold(std::move(result.marker));
    return visit_cache();
  }
  lead_->share(result.answer);
  if (!tee_->has_client()) return give_up(Outcome::client_left);
  tee_->step_aside();
  replay(result.answer, false);
}

void Shortcut::replay(const SharedAnswer& answer, bool is_failure) {
  answer->lacks_body ? on_too_large() : replay_.serve(answer, Reuse::replayed, is_failure);
}

void Shortcut::on_too_large() {
  if (!has_key()) return visit_cache();
  call_.refuse(
      {.code = ErrorCode::conflict,
       .message = "The request with this Idempotency-Key has run, and its answer was too large to keep. "
                  "Use a new key to run it again.",
       .param = "Idempotency-Key"},
      "x-should-retry: false\r\n");
}

void Shortcut::visit_cache() {
  visit_ = CacheVisit::plan(call_, keys_, search_, replay_, [this] { go_upstream(); });
  visit_ ? visit_->start() : go_upstream();
}

void Shortcut::go_upstream() {
  if (visit_) visit_->flight().on_seats_changed(call_.resume_at(*this, &Shortcut::on_seats_changed));
  if (visit_ && !tee_) start_recording();
  set_out_();
}

void Shortcut::start_recording() {
  const ReuseSettings& settings = *call_.policy().reuse;
  SharedServices& shared = call_.context.shared;
  const bool is_spare = !has_key() && !keys_.content;
  Bytes most = lead_ ? settings.idempotency_room.max_answer : Bytes{0};
  if (keys_.content) most = std::max(most, settings.cache_room.max_answer);
  if (is_spare && call_.record.stream) most = std::min(most, longest_sdk_stream);
  Tee::Owner& owner = *this;
  tee_.emplace(call_, owner, lead_ ? lead_->flight() : own_flight_.emplace(Digest{}),
               Tee::Terms{most, is_spare ? shared.answers->spare_buffers : shared.buffers,
                          keys_.wants_usage ? Form::stream_with_usage : Form::stream});
}

void Shortcut::on_recorded(State state, const SharedAnswer& answer) {
  grace_.end();
  if (visit_) visit_->on_recorded(state, answer);
  if (!lead_) return;
  const ReuseSettings& settings = *call_.policy().reuse;
  if (state == State::whole && size_in_bytes(answer->body) > largest_answer(settings.idempotency_room))
    state = State::too_large;

  if (state == State::whole && has_key()) return lead_->store(answer, settings.idempotency_ttl);
  if (state == State::whole)
    return tee_->has_client() ? lead_->share(answer) : lead_->store(answer, orphan_ttl);
  if (state != State::too_large || !has_key()) return lead_->drop(state, answer);
  // It must not be paid for again, even though it can't be given again.
  lead_->store(std::make_shared<const Answer>(
                   Answer{.lacks_body = true, .fingerprint = answer->fingerprint, .made = answer->made}),
               settings.idempotency_ttl);
}

bool Shortcut::has_company() const {
  return (lead_ && lead_->flight().seats() > 0) || (visit_ && visit_->has_company());
}

void Shortcut::on_seats_changed() {
  if (tee_->is_streaming()) course_.on_client_drained();
  grace_.review();
}

bool Shortcut::earns_grace(Outcome loss) const {
  return has_key() || (loss == Outcome::client_left && !call_.record.stream &&
                       is_declared_timeout(keys_, instant_now() - call_.arrived));
}

// Until something has been sent upstream, there is nothing to save.
Instant Shortcut::wanted_until() const {
  if (has_company()) return Instant::max();
  if (!lead_ || call_.record.attempt == 0) return {};
  return std::max(expected_back_, lead_->flight().expected_back());
}

void Shortcut::on_client_lost(Outcome outcome) {
  const bool may_return = earns_grace(outcome);
  if (may_return) expected_back_ = instant_now() + call_.policy().reuse->grace;
  if (may_return && seat_) seat_->expect_back(expected_back_);
  if (tee_) tee_->forget_client();
  if (!tee_ || (lead_ && lead_->is_over()) || call_.ended || outcome == Outcome::shutdown)
    return give_up(outcome);

  std::optional<Place> shared_as;
  if (lead_) lead_->flight().orphan();
  if (Store& store = call_.context.shared.store;
      lead_ && may_return && call_.record.attempt > 0 && store.is_shared()) {
    shared_as = lead_->place();
    // An SDK's call is marked only now, so that the many which are never retried cost the store nothing.
    if (!has_key()) {
      const auto marker = std::make_shared<Marker>(store.shelf(), *shared_as, keys_.fingerprint);
      marker->renew();
      lead_->hold(marker);
    }
  }
  grace_.begin(outcome, std::move(shared_as));
  if (!call_.ended && tee_->is_streaming()) course_.on_client_drained();
}

void Shortcut::give_up(Outcome outcome) {
  call_.reply.forget_client();
  search_.cancel();
  if (visit_) visit_->cancel();
  replay_.on_client_lost(outcome);
  seat_.reset();
  course_.on_client_lost(outcome);
  if (tee_) tee_->abort();
  grace_.end();
}

}  // namespace tokenweir::reuse
