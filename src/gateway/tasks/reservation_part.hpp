// One hold of a reservation. It watches the reservation on the shelf, where any replica may settle or renew
// it, and ends exactly once. Used on the thread for chores alone.
#pragma once

#include <memory>

#include "gateway/arrival.hpp"
#include "gateway/call/hold.hpp"
#include "gateway/context.hpp"
#include "gateway/tasks/reservation.hpp"
#include "store/shelf.hpp"

namespace tokenweir {

// Gives a callback for any thread, which runs `step` on the loop if its owner is still there.
template <class Owner, class Value>
Later<Value> resume_on(net::Loop& loop, std::weak_ptr<Owner> owner, void (Owner::*step)(const Value&)) {
  return [&loop, weak = std::move(owner), step](Value value) {
    loop.post([weak, step, given = std::move(value)] {
      if (const auto alive = weak.lock()) (*alive.*step)(given);
    });
  };
}

// The start of a usage record for a reservation.
UsageRecord record_of(const Arrival& arrival, const Reservation& reservation);

// Until `watch` it leaves no trace if it is destroyed. After that it is charged in full.
class ReservationPart : public std::enable_shared_from_this<ReservationPart> {
 public:
  // It takes what `next` has reserved beyond `from`. Its id is the last of `next.parts`.
  ReservationPart(Context& chores, Arrival arrival, ShelfKey key, const Quantities& from,
                  const Reservation& next);
  ~ReservationPart();

  std::optional<Verdict> reserve(Later<Verdict> later) { return hold_->reserve(std::move(later)); }
  UsageRecord& record() { return record_; }

  // `is_listed` is false if it is not known whether the shelf took the reservation that lists it. `on_end`
  // may let go of it.
  void watch(Time expires, bool is_listed, net::Task on_end);
  // Acts on what the shelf has, or had at `when`; null for nothing.
  void follow(const Reservation* reservation, Time when);

 private:
  void look();
  void on_found(const ShelfAnswer& answer);
  void wait_or_expire(Time when);
  void charge(const Quantities& used, Outcome outcome);

  Context& chores_;
  Arrival arrival_;
  ShelfKey key_;
  std::string id_;
  bool is_first_;
  Quantities from_;
  Quantities to_;
  UsageRecord record_;
  std::optional<Hold> hold_;  // It views the arrival and the record. Empty once it has ended.

  Time expires_;
  Time looked_;
  bool is_listed_ = false;
  net::Task on_end_;
  net::Timer timer_;
};

}  // namespace tokenweir
