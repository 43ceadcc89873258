#include "admission/scheduler.hpp"

#include "admission/explain.hpp"

namespace tokenweir {
namespace {

constexpr Duration until_a_hold_ends = 1s;

Quantities quantities_of(const Ticket& ticket, Tokens output) {
  return measure({.input = ticket.bound.input.best, .output = output}, ticket.bound.money, ticket.weights);
}

}  // namespace

class Scheduler::State {
 public:
  Book& book;
  absl::flat_hash_map<HoldId, const Ticket*> running;
};

Scheduler::Scheduler(Book& book) : state_{std::make_unique<State>(book)} {}

Scheduler::~Scheduler() = default;

std::optional<Verdict> Scheduler::submit(const Ticket& ticket, Time now, Decisions&) {
  const Tokens ceiling = ticket.bound.output_ceiling();
  const Tokens output = std::min(ticket.tranche.value_or(ceiling), ceiling);
  const Demand demand{quantities_of(ticket, output), quantities_of(ticket, ceiling)};
  const Entries entries = state_->book.find(ticket.claims, now);
  if (const auto shortage = worst_shortage(entries, demand)) {
    return Verdict{explain(*shortage, until_a_hold_ends), rates_of(entries)};
  }
  Grant grant{.output_held = output};
  if (const auto shadow = worst_shortage(entries, demand, true)) grant.shadow_limit = shadow->entry->name();
  state_->book.hold(ticket.id, entries, demand);
  state_->running.emplace(ticket.id, &ticket);
  return Verdict{std::move(grant), rates_of(entries)};
}

std::optional<Verdict> Scheduler::check_credit(const Claims& claims, Time now) {
  Demand demand;
  demand.from_buckets[Meter::requests] = demand.from_others[Meter::requests] = 1;
  const Entries entries = state_->book.find(claims, now);
  const auto shortage = worst_shortage(entries, demand);
  if (!shortage) return std::nullopt;
  return Verdict{explain(*shortage, until_a_hold_ends), rates_of(entries)};
}

std::optional<Refusal> Scheduler::extend(HoldId id, Tokens output_total, Time now) {
  const auto place = state_->running.find(id);
  if (place == state_->running.end()) return std::nullopt;
  const auto shortage = state_->book.extend(id, quantities_of(*place->second, output_total), now);
  if (!shortage) return std::nullopt;
  return explain(*shortage, until_a_hold_ends);
}

void Scheduler::note_output(HoldId, Tokens, Time) {}

void Scheduler::settle(HoldId id, const Quantities& used, Time now, Decisions&) {
  state_->book.settle(id, used, now);
  state_->running.erase(id);
}

void Scheduler::release(HoldId id, Time now, Decisions& decided) { settle(id, {}, now, decided); }

void Scheduler::observe(const Pool&, std::size_t, const EngineReport&, Time, Decisions&) {}

std::optional<Time> Scheduler::next_wake() const { return std::nullopt; }

void Scheduler::wake(Time, Decisions&) {}

std::size_t Scheduler::waiting() const { return 0; }

std::vector<ReplicaLoad> Scheduler::loads() const { return {}; }

}  // namespace tokenweir
