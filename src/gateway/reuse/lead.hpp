// The duty to end a flight, as an owned object that ends once. Used on its loop's thread alone.
#pragma once

#include "gateway/reuse/shelving.hpp"

namespace tokenweir::reuse {

// If it is destroyed first, the flight is abandoned. The call must outlive it.
class Lead {
 public:
  Lead(CallState& call, Place place, std::shared_ptr<Flight> flight)
      : call_{call}, place_{std::move(place)}, flight_{std::move(flight)} {}
  Lead(const Lead&) = delete;
  Lead& operator=(const Lead&) = delete;
  ~Lead() { drop(); }

  const Place& place() const { return place_; }
  Flight& flight() const { return *flight_; }
  bool is_over() const { return is_over_; }

  // Keeps the marker alive until the answer has been stored. It may be null.
  void hold(std::shared_ptr<Marker> marker);

  // Each ends the flight, unless it has ended, and then the lead.
  // For an answer that is kept only for moments, and only here.
  void share(const SharedAnswer& answer);
  void store(const SharedAnswer& answer, Duration ttl);
  void drop(Flight::State state = Flight::State::abandoned, SharedAnswer answer = nullptr);

 private:
  bool end(Flight::State state, SharedAnswer answer);
  const AnswerRoom& room() const;

  CallState& call_;
  const Place place_;
  const std::shared_ptr<Flight> flight_;
  bool is_over_ = false;
  std::shared_ptr<Marker> marker_;
  net::Timer renewal_{call_.context.loop, [this] {
                        marker_->renew();
                        renewal_.set_in(Marker::renew_every);
                      }};
};

// How long an SDK may take to retry: its longest pause is 8 s.
inline constexpr Duration retry_span = 10s;
// Likewise, if it was told to wait. A longer wait comes with `x-should-retry: false`.
inline Duration retry_span_after(Duration wait) { return std::min<Duration>(wait, 2min) + retry_span; }

}  // namespace tokenweir::reuse
