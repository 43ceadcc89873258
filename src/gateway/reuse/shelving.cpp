#include "gateway/reuse/shelving.hpp"

#include "store/store.hpp"

namespace tokenweir::reuse {
namespace {

using Status = ShelfAnswer::Status;

constexpr Duration marker_life = Marker::renew_every * 3;
constexpr Duration first_pause = 50ms;
constexpr Duration longest_pause = 500ms;

std::string name_of(const Place& place, std::string prefix) {
  prefix += static_cast<char>(place.purpose);
  prefix.append(place.digest.begin(), place.digest.end());
  return prefix;
}

ShelfKey marker_key(const Place& place) { return {"flight", place.tenant, name_of(place, "m1")}; }
std::string marker_value(const Digest& fingerprint) { return {fingerprint.begin(), fingerprint.end()}; }

}  // namespace

std::string rack_of(Purpose purpose) { return purpose == Purpose::cache ? "cache" : "idempotency"; }
ShelfKey answer_key(const Place& place) { return {rack_of(place.purpose), place.tenant, name_of(place, "")}; }
ShelfKey demand_key(const Place& place) { return {"flight", place.tenant, name_of(place, "d1")}; }

Marker::~Marker() { shelf_.erase(marker_key(place_), nullptr); }

void Marker::renew() {
  shelf_.put(marker_key(place_), {.value = marker_value(fingerprint_), .ttl = marker_life}, nullptr);
}

void Search::start(Place place, const Digest& fingerprint, Manner manner, Later<Result> done) {
  place_ = std::move(place);
  fingerprint_ = fingerprint;
  manner_ = call_.context.shared.store.is_shared() ? manner : Manner::ignore;
  done_ = std::move(done);
  pause_ = first_pause;
  fetch();
}

void Search::fetch() {
  call_.context.shared.store.shelf().get(
      answer_key(place_), [resume = call_.resume_at(*this, &Search::on_fetched)](ShelfAnswer got) mutable {
        auto answer = got.found ? decode(got.found->value) : std::nullopt;
        resume({.answer = answer ? std::make_shared<const Answer>(std::move(*answer)) : nullptr,
                .has_failed = got.status != Status::ok || (got.found && !answer)});
      });
}

void Search::on_fetched(Result result) {
  if (result.answer || result.has_failed || manner_ == Manner::ignore) return finish(std::move(result));
  try_marker();
}

void Search::try_marker() {
  Shelf& shelf = call_.context.shared.store.shelf();
  auto resume = call_.resume_at(*this, &Search::on_marker);
  if (manner_ == Manner::await) {
    return shelf.get(marker_key(place_),
                     [next = std::move(resume)](ShelfAnswer got) mutable { next({std::move(got)}); });
  }
  // The marker is owned from the moment that it is won, so a call that ends meanwhile gives it back.
  shelf.put(marker_key(place_), {.value = marker_value(fingerprint_), .ttl = marker_life, .if_version = 0},
            [&shelf, place = place_, fingerprint = fingerprint_,
             next = std::move(resume)](ShelfAnswer put) mutable {
              auto won =
                  put.status == Status::ok ? std::make_shared<Marker>(shelf, place, fingerprint) : nullptr;
              next({std::move(put), std::move(won)});
            });
}

void Search::on_marker(Sighting sighting) {
  const auto& [status, found] = sighting.answer;
  if (status == Status::full || status == Status::unavailable) return finish({.has_failed = true});
  // An answer is stored before its marker goes, so one more look is enough.
  if (sighting.won || (status == Status::ok && !found)) {
    marker_ = std::move(sighting.won);
    manner_ = Manner::ignore;
    return fetch();
  }
  if (found && found->value != marker_value(fingerprint_)) return finish({.is_other_request = true});
  if (place_.purpose != Purpose::cache) {
    call_.context.shared.store.shelf().put(
        demand_key(place_), {.value = "1", .ttl = call_.policy().reuse->grace + longest_pause * 2}, nullptr);
  }
  timer_.set_in(std::exchange(pause_, std::min(pause_ * 2, longest_pause)));
}

void Search::finish(Result result) {
  result.marker = std::move(marker_);
  std::exchange(done_, nullptr)(std::move(result));
}

}  // namespace tokenweir::reuse
