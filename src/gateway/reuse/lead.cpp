#include "gateway/reuse/lead.hpp"

#include "gateway/reuse/answers.hpp"
#include "store/store.hpp"

namespace tokenweir::reuse {
namespace {

// A busy entry is read from the store this often, so a purge at another replica takes this long to be seen.
constexpr Duration cache_span = 1s;
// For an answer that the store would not take.
constexpr Duration unstored_span = 60s;

// A key's answer is in the store, which alone says when it expires.
Duration span_of(Purpose purpose) {
  if (purpose == Purpose::key) return {};
  return purpose == Purpose::retry ? retry_span : cache_span;
}

Bytes size_of(const SharedAnswer& answer) {
  return answer ? Bytes{static_cast<std::int64_t>(answer->body.capacity())} : Bytes{0};
}

}  // namespace

const AnswerRoom& Lead::room() const {
  const ReuseSettings& settings = *call_.policy().reuse;
  return place_.purpose == Purpose::cache ? settings.cache_room : settings.idempotency_room;
}

void Lead::hold(std::shared_ptr<Marker> marker) {
  if (!marker || is_over_) return;
  marker_ = std::move(marker);
  renewal_.set_in(Marker::renew_every);
}

bool Lead::end(Flight::State state, SharedAnswer answer) {
  if (std::exchange(is_over_, true)) return false;
  renewal_.cancel();
  flight_->end(state, std::move(answer));
  return true;
}

void Lead::share(const SharedAnswer& answer) {
  if (!end(Flight::State::whole, answer)) return;
  marker_.reset();
  call_.context.shared.answers->flights.retire(place_, *flight_, size_of(answer), room(), instant_now(),
                                               span_of(place_.purpose));
}

void Lead::store(const SharedAnswer& answer, Duration ttl) {
  if (!end(answer->lacks_body ? Flight::State::too_large : Flight::State::whole, answer)) return;
  const Bytes all = room().max_size;
  ShelfPut put{.value = encode(*answer),
               .ttl = ttl,
               .room = {.per_tenant = {room().max_per_tenant.of(all.n)}, .in_all = all, .evicts = true}};
  // Until the store has it, the flight and the marker stand for it.
  auto retire = [&flights = call_.context.shared.answers->flights, place = place_, flight = flight_,
                 marker = std::move(marker_), size = size_of(answer), room = room(),
                 ttl](const ShelfAnswer& stored) mutable {
    const bool must_stay = stored.status != ShelfAnswer::Status::ok && place.purpose == Purpose::key;
    flights.retire(place, *flight, size, room, instant_now(),
                   std::min(ttl, must_stay ? unstored_span : span_of(place.purpose)));
    marker.reset();
  };
  call_.context.shared.store.shelf().put(answer_key(place_), std::move(put), std::move(retire));
}

void Lead::drop(Flight::State state, SharedAnswer answer) {
  const Bytes size = size_of(answer);
  const Duration wait = answer ? wait_asked_by(*answer) : Duration{};
  if (!end(state, std::move(answer))) return;
  marker_.reset();
  // An SDK's failure is remembered, so that its retry is not taken for that of another request.
  const bool is_noted = place_.purpose == Purpose::retry && state != Flight::State::too_large;
  Flights& flights = call_.context.shared.answers->flights;
  const Instant now = instant_now();
  flights.retire(place_, *flight_, size, room(), now, is_noted ? retry_span : Duration{});
  // One that was told to wait long comes back when that has been forgotten.
  if (is_noted && wait > retry_span / 2) flights.doubt_retries(place_.tenant, now + retry_span_after(wait));
}

}  // namespace tokenweir::reuse
