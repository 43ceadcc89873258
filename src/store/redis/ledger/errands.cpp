#include "store/redis/ledger/errands.hpp"

namespace tokenweir::redis {
namespace {

using Views = std::optional<std::vector<CounterView>>;

bool can_ask(const Core& core) { return core.holds.admits() && core.membership.gate() != Gate::outage; }

template <class Answer>
void answer(Core& core, Later<Answer>& later, Answer value) {
  if (!later) return;
  core.effects.emplace_back(
      [kept = std::exchange(later, {}), given = std::move(value)]() mutable { kept(std::move(given)); });
}

// Every job reads the tenant's money, so that its lane has a mirror to be forgotten with.
Job job_on(Core& core, const std::string& tenant, Parts parts) {
  parts.emplace_back(&core.exchange.mirrors().money_of(tenant));
  return {.parts = std::move(parts)};
}

void submit(Core& core, Job job) {
  Lane& lane = *job.parts.front().mirror->lane;
  core.exchange.submit(lane, std::move(job));
}

Parts parts_to_adjust(Core& core, const Adjustment& adjustment, Side side, Time now) {
  Parts parts = parts_to_read(core.book.find(adjustment.claims, now), side, core.exchange.mirrors());
  for (Part& part : parts) {
    const Counter& counter = part.mirror->entry->counter;
    const Time time = adjustment.record.time;
    if (part.mirror->kind == Kind::window && time >= counter.window().start && time < counter.window().end) {
      part.adjustment = adjustment.used[counter.limit().meter];
    }
  }
  return parts;
}

}  // namespace

// The two keys each remember the id, so a repeat completes one that was cut short between them.
void adjust(Core& core, RecordKeeper& records, const Adjustment& adjustment, Later<Adjusted> later,
            Time now) {
  if (!can_ask(core)) return answer(core, later, Adjusted::store_unavailable);
  const auto caller = std::make_shared<Later<Adjusted>>(std::move(later));
  const std::string& tenant = adjustment.record.tenant;
  Job shared = job_on(core, "", parts_to_adjust(core, adjustment, Side::shared, now));
  Job own = job_on(core, tenant, parts_to_adjust(core, adjustment, Side::own, now));
  shared.once = own.once = adjustment.id;

  own.then = [&core, &records, caller, record = adjustment.record](const Parts&, const Job::End& end) {
    if (end.result == Job::Result::failed) return answer(core, *caller, Adjusted::store_unavailable);
    if (end.result != Job::Result::done) return answer(core, *caller, Adjusted::before);
    core.effects.emplace_back([&records, record] { records.keep(record); });
    answer(core, *caller, Adjusted::now);
  };
  if (tenant.empty()) {
    shared.then = std::move(own.then);
    return submit(core, std::move(shared));
  }
  for (const Part& part : own.parts) ++part.mirror->users;
  shared.then = [&core, caller, next = std::move(own)](const Parts&, const Job::End& end) mutable {
    if (end.result == Job::Result::failed) return answer(core, *caller, Adjusted::store_unavailable);
    for (const Part& part : next.parts) --part.mirror->users;
    if (!can_ask(core)) answer(core, *caller, Adjusted::store_unavailable);
    submit(core, std::move(next));
  };
  submit(core, std::move(shared));
}

void peek(Core& core, const Claims& claims, Later<Views> later, Time now) {
  if (!can_ask(core)) return answer(core, later, Views{});
  struct Look {
    Entries entries;
    std::vector<CounterView> views;
    Later<Views> later;
    int reads_left = 0;
  };
  const auto look =
      std::make_shared<Look>(core.book.find(claims, now), std::vector<CounterView>{}, std::move(later));
  for (const Entry* entry : look->entries) look->views.push_back({*entry->owner, entry->counter});

  for (const Side side : {Side::own, Side::shared}) {
    Job job{.parts = parts_to_read(look->entries, side, core.exchange.mirrors())};
    if (job.parts.empty()) continue;
    ++look->reads_left;
    job.then = [&core, look](const Parts& parts, const Job::End& end) {
      if (end.result != Job::Result::done) return answer(core, look->later, Views{});
      for (const Part& part : parts) {
        const Counter& mirrored = part.mirror->entry->counter;
        const auto index = std::ranges::find(look->entries, part.mirror->entry) - look->entries.begin();
        look->views[index].counter =
            part.mirror->reading.counter(mirrored.limit(), mirrored.window(), end.now);
      }
      if (--look->reads_left == 0) answer(core, look->later, Views{std::move(look->views)});
    };
    submit(core, std::move(job));
  }
  if (look->reads_left == 0) answer(core, look->later, Views{std::move(look->views)});
}

void flush(Core& core, const std::string& tenant, Later<bool> later) {
  if (!can_ask(core)) return answer(core, later, false);
  Job job = job_on(core, tenant, {});
  job.then = [&core, caller = std::move(later)](const Parts&, const Job::End& end) mutable {
    answer(core, caller, end.result == Job::Result::done);
  };
  submit(core, std::move(job));
}

}  // namespace tokenweir::redis
