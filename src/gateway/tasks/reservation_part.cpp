#include "gateway/tasks/reservation_part.hpp"

#include "config/plan.hpp"
#include "gateway/tasks/limits_json.hpp"
#include "store/store.hpp"

namespace tokenweir {
namespace {

// How long it takes to learn that another replica has settled: an eighth of its age, within these bounds.
constexpr Duration soonest_look = 200ms;
constexpr Duration latest_look = 2s;
// On one node it is told at once, and a look is only a safeguard.
constexpr Duration lone_look = 30s;
// Another replica's clock may be behind, and it may have accepted a settlement or a renewal just now.
constexpr Duration replica_grace = 1s;

Counts counts_of(const Quantities& amounts, bool is_first) {
  return {.requests = is_first ? 1 : 0,
          .tool_calls = amounts[Meter::tool_calls],
          .tool_units = amounts[Meter::tool_units]};
}

// A tenant's word costs it nothing, so that must not take from limits that others share.
Ticket ticket_for(const Arrival& arrival, const UsageRecord& record, const Quantities& amounts,
                  bool is_first) {
  Ticket ticket = plain_ticket(arrival.snapshot->policy(),
                               {arrival.key.get(), record.user, arrival.subscriber, record.task});
  ticket.claims = own_claims(std::move(ticket.claims));
  ticket.queue.wait = {};
  ticket.takes_no_slot = true;
  ticket.counts = counts_of(amounts, is_first);
  const Tokens input{amounts[Meter::input_tokens]};
  const Tokens output{amounts[Meter::output_tokens]};
  ticket.bound = {.input = {input, input},
                  .output_cap = output,
                  .sequences = output > Tokens{0} ? 1 : 0,
                  .money = NanoUsd{amounts[Meter::spend]}};
  return ticket;
}

}  // namespace

UsageRecord record_of(const Arrival& arrival, const Reservation& reservation) {
  const Key& key = *arrival.key;
  return {.time = arrival.time,
          .request_id = reservation.request_id,
          .tenant = key.tenant->name,
          .project = key.project,
          .key = key.name,
          .user = reservation.user,
          .route = reservations_route,
          .tool = reservation.tool,
          .task = reservation.task,
          .status = 200};
}

ReservationPart::ReservationPart(Context& chores, Arrival arrival, ShelfKey key, const Quantities& from,
                                 const Reservation& next)
    : chores_{chores},
      arrival_{std::move(arrival)},
      key_{std::move(key)},
      id_{next.parts.back()},
      is_first_{next.parts.size() == 1},
      from_{from},
      to_{next.reserved},
      record_{record_of(arrival_, next)},
      timer_{chores.loop, [this] { look(); }} {
  record_.attempt = is_first_ ? 1 : 0;
  Ticket ticket = ticket_for(arrival_, record_, growth(from_, to_), is_first_);
  ticket.id = chores.new_hold_id();
  hold_.emplace(chores.shared.ledger, std::move(ticket), record_);
}

ReservationPart::~ReservationPart() {
  if (hold_ && on_end_) charge(growth(from_, to_), Outcome::shutdown);
}

void ReservationPart::watch(Time expires, bool is_listed, net::Task on_end) {
  expires_ = expires;
  is_listed_ = is_listed;
  on_end_ = std::move(on_end);
  timer_.set_in(soonest_look);
}

void ReservationPart::look() {
  looked_ = utc_now();
  chores_.shared.store.shelf().get(key_,
                                   resume_on(chores_.loop, weak_from_this(), &ReservationPart::on_found));
}

void ReservationPart::on_found(const ShelfAnswer& answer) {
  if (!hold_) return;
  if (answer.status != ShelfAnswer::Status::ok) return wait_or_expire(looked_);
  const auto found = answer.found ? Reservation::decode(answer.found->value) : std::nullopt;
  follow(found ? &*found : nullptr, looked_);
}

void ReservationPart::follow(const Reservation* reservation, Time when) {
  if (!hold_) return;
  if (reservation == nullptr || std::ranges::count(reservation->parts, id_) == 0) {
    if (is_listed_) return wait_or_expire(when);
    // Its caller was told that the store had failed.
    hold_.reset();
    return on_end_();
  }
  is_listed_ = true;
  expires_ = std::max(expires_, reservation->expires);
  if (!reservation->used) return wait_or_expire(when);
  charge(share_of(*reservation, from_, to_, is_first_), Outcome::completed);
  on_end_();
}

void ReservationPart::wait_or_expire(Time when) {
  const bool is_shared_store = chores_.shared.store.is_shared();
  const Time end = expires_ + (is_shared_store ? replica_grace : Duration{});
  if (when >= end) {
    charge(growth(from_, to_), Outcome::deadline);
    return on_end_();
  }
  const Time now = utc_now();
  const Duration pause =
      is_shared_store ? std::clamp((now - record_.time) / 8, soonest_look, latest_look) : lone_look;
  timer_.set_in(std::min(pause, end - now));
}

void ReservationPart::charge(const Quantities& used, Outcome outcome) {
  timer_.cancel();
  record_.outcome = outcome;
  record_.duration = utc_now() - record_.time;
  hold_->use();
  hold_->settle({{.input = Tokens{used[Meter::input_tokens]}, .output = Tokens{used[Meter::output_tokens]}},
                 NanoUsd{used[Meter::spend]},
                 outcome == Outcome::completed ? Basis::declared : Basis::estimated},
                counts_of(used, is_first_));
  hold_.reset();
  chores_.meter(record_, {.arrival = &arrival_, .ip = arrival_.ip, .goes_on = !is_first_});
}

}  // namespace tokenweir
