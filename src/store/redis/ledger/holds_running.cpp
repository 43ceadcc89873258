// Holds: from the grant to the end.
#include "store/redis/ledger/holds.hpp"

namespace tokenweir::redis {

void Holds::give_back(const Parts& parts) {
  for (const Part& part : parts) {
    part.mirror->held -= part.amount;
    if (part.amount > 0) exchange_.report(*part.mirror);
  }
}

void Holds::withdraw(Hold& hold, Time now) {
  give_back(hold.parts);
  give_back(hold.growth);
  for (const Part& part : hold.parts) {
    if (hold.is_on_share && part.mirror->share) part.mirror->share->settle(part.amount, 0);
    --part.mirror->users;
  }
  hold.parts.clear();
  scheduler_.release(hold.ticket->id, now, decided_);
}

void Holds::end(Hold& hold, std::optional<Verdict> verdict, Time now) {
  withdraw(hold, now);
  if (hold.later || hold.extension) {
    effects_.emplace_back([later = std::move(hold.later), answer = std::move(verdict),
                           dropped = std::move(hold.extension)]() mutable {
      if (answer) later(std::move(*answer));
    });
  }
  const HoldId id = hold.ticket->id;
  holds_.erase(id);
}

void Holds::release(HoldId id, Time now) {
  if (const auto place = holds_.find(id); place != holds_.end()) end(place->second, std::nullopt, now);
}

bool Holds::settle(HoldId id, const Quantities& used, Time now) {
  const auto place = holds_.find(id);
  if (place == holds_.end() || place->second.stage != Stage::running) return false;
  Hold& hold = place->second;
  for (const Part& part : hold.parts) {
    Mirror& mirror = *part.mirror;
    if (mirror.kind != Kind::bucket && mirror.kind != Kind::window) continue;
    const std::int64_t amount = used[mirror.entry->counter.limit().meter];
    mirror.used = saturate(Wide{mirror.used} + amount);
    if (amount != 0) exchange_.report(mirror);
    if (hold.is_on_share && mirror.share) mirror.share->charge(amount);
  }
  scheduler_.settle(id, used, now, decided_);
  end(hold, std::nullopt, now);
  return true;
}

void Holds::extend(HoldId id, Tokens output_total, Later<Extension> later, Time now) {
  const auto place = holds_.find(id);
  if (place == holds_.end() || place->second.stage != Stage::running) {
    effects_.emplace_back([unheld = std::move(later)]() mutable { unheld({}); });
    return;
  }
  Hold& hold = place->second;
  if (hold.extension) effects_.emplace_back([dropped = std::move(hold.extension)] {});
  give_back(std::exchange(hold.growth, {}));
  hold.extension = std::move(later);
  hold.output_wanted = output_total;
  hold.round = ++rounds_;
  ask_growth(hold, Side::own, now);
}

void Holds::ask_growth(Hold& hold, Side side, Time now) {
  // A stream that has begun does not wait for a store that is away.
  if (membership_.gate() != Gate::open) return end_extension(hold, now);
  const admit::Request& request = *scheduler_.request(hold.ticket->id);
  Parts parts;
  for (const Part& part : hold.parts) {
    const std::int64_t growth = growth_of(part, request, hold.output_wanted);
    if (growth > 0 && side_of(*part.mirror) == side) parts.emplace_back(part.mirror, growth);
  }
  if (parts.empty())
    return side == Side::own ? ask_growth(hold, Side::shared, now) : end_extension(hold, now);
  Lane& lane = *parts.front().mirror->lane;
  auto then = [this, side, id = hold.ticket->id, round = hold.round](const Parts& asked,
                                                                     const Job::End& answer) {
    Hold* asker = find(id, round);
    const bool is_granted = answer.result == Job::Result::done;
    if (asker == nullptr) return is_granted ? give_back(asked) : void();
    if (is_granted) asker->growth.insert(asker->growth.end(), asked.begin(), asked.end());
    is_granted&& side == Side::own ? ask_growth(*asker, Side::shared, answer.now)
                                   : end_extension(*asker, answer.now);
  };
  exchange_.submit(lane, {.parts = std::move(parts), .then = std::move(then)});
}

// The mirrors are fresh, so the scheduler finds what the store found, and has the words for it.
void Holds::end_extension(Hold& hold, Time now) {
  const HoldId id = hold.ticket->id;
  Extension extension{scheduler_.extend(id, hold.output_wanted, now)};
  const Parts granted = std::exchange(hold.growth, {});
  for (Part& part : hold.parts) {
    Mirror& mirror = *part.mirror;
    const std::int64_t growth =
        extension.refusal ? 0 : growth_of(part, *scheduler_.request(id), hold.output_wanted);
    const auto own = std::ranges::find(granted, &mirror, &Part::mirror);
    const std::int64_t unreported = growth - (own != granted.end() ? own->amount : 0);
    part.amount += growth;
    mirror.held += unreported;
    if (unreported != 0) exchange_.report(mirror);
    if (hold.is_on_share && mirror.share) mirror.share->hold(growth);
  }
  effects_.emplace_back([later = std::exchange(hold.extension, {}), answer = std::move(extension)]() mutable {
    later(std::move(answer));
  });
}

void Holds::renew(Time now) {
  for (auto& [id, hold] : holds_) {
    if (hold.stage != Stage::running) continue;
    for (Part& part : hold.parts) {
      Mirror& mirror = *part.mirror;
      if (mirror.gauge == SeatGauge::kv || mirror.gauge == SeatGauge::long_kv) {
        const std::int64_t growth = scheduler_.request(id)->seat.kv.n - part.amount;
        part.amount += growth;
        mirror.held += growth;
        if (growth != 0) exchange_.report(mirror);
      }
      const bool may_expire =
          mirror.kind != Kind::window && mirror.reading.expires < now + linger_of(mirror.kind);
      if (may_expire && part.amount > 0) exchange_.touch(mirror);
    }
  }
  // An engine that looks full is not asked for, so nothing else would show that it has emptied.
  for (Mirror* seat : exchange_.mirrors().seats()) {
    if (seat->elsewhere > 0) exchange_.touch(*seat);
  }
}

Presence Holds::presence() const {
  Presence presence;
  for (ReplicaLoad& load : scheduler_.loads())
    presence.add(ReplicaLoad{std::move(load.pool), std::move(load.replica)});
  for (const auto& [id, hold] : holds_) {
    const Ticket& ticket = *hold.ticket;
    const bool runs = hold.stage == Stage::running;
    presence.add({std::string{ticket.tenant}, std::string{ticket.project}, std::string{ticket.key},
                  std::string{ticket.user}, std::string{ticket.model}, std::string{ticket.task}},
                 {hold.arrived, runs ? ticket.bound.money : NanoUsd{0}, runs ? 1 : 0, runs ? 0 : 1});
    if (!runs || ticket.takes_no_slot || ticket.pool->name.empty()) continue;
    presence.add(ReplicaLoad{ticket.pool->name, ticket.pool->replicas.at(hold.grant.replica).id, 1,
                             scheduler_.request(id)->seat.kv});
  }
  return presence;
}

}  // namespace tokenweir::redis
