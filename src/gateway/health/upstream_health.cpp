#include "gateway/health/upstream_health.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/json_object.hpp"
#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"
#include "gateway/telemetry/alerts.hpp"

namespace tokenweir {
namespace {

constexpr Duration sweep_interval = 10s;

std::optional<Closure> closure_of(const Breaker* breaker, std::string_view tenant, Instant now) {
  const auto wait = breaker == nullptr ? std::nullopt : breaker->wait_for(tenant, now);
  if (!wait) return std::nullopt;
  return Closure{*wait, breaker->is_paused(now) && !breaker->is_open()};
}

Alert opening(const Upstream& upstream, std::string_view replica) {
  Alert alert{.type = "breaker.opened",
              .text = fmt::format("The circuit of upstream {} at {} is open.", upstream.name, replica),
              .details = ""};
  JsonObject{alert.details}.text("upstream", upstream.name).text("replica", replica).close();
  return alert;
}

}  // namespace

UpstreamHealth::UpstreamHealth(Context& chores, const std::shared_ptr<const Snapshot>& snapshot)
    : chores_{chores}, next_sweep_{chores.loop, [this] { sweep(); }}, snapshot_{snapshot} {
  next_sweep_.set_in(sweep_interval);
}

void UpstreamHealth::reload(const std::shared_ptr<const Snapshot>& snapshot) {
  const std::lock_guard lock{mutex_};
  snapshot_ = snapshot;
  std::map<Name, Breaker> kept;
  for (const Upstream& upstream : snapshot->policy().upstreams) {
    for (std::size_t replica = 0; upstream.breaker && replica < upstream.replicas.size(); ++replica) {
      kept.insert(breakers_.extract(name_of(upstream, replica)));
    }
  }
  breakers_ = std::move(kept);
}

Breaker* UpstreamHealth::find_locked(const Upstream& upstream, std::size_t replica) {
  const auto found = breakers_.find(name_of(upstream, replica));
  return found == breakers_.end() ? nullptr : &found->second;
}

std::optional<Closure> UpstreamHealth::closure(const Upstream& upstream, std::size_t replica,
                                               std::string_view tenant) {
  if (is_calm()) return std::nullopt;
  const std::lock_guard lock{mutex_};
  return closure_of(find_locked(upstream, replica), tenant, instant_now());
}

std::optional<Closure> UpstreamHealth::pass(const Upstream& upstream, std::size_t replica,
                                            std::string_view tenant) {
  if (is_calm() || !upstream.breaker) return std::nullopt;
  const std::lock_guard lock{mutex_};
  const Instant now = instant_now();
  Breaker* breaker = find_locked(upstream, replica);
  const auto closure = closure_of(breaker, tenant, now);
  if (breaker != nullptr && !closure) breaker->pass(tenant, *upstream.breaker, now);
  return closure;
}

void UpstreamHealth::note(const Upstream& upstream, std::size_t replica, std::string_view tenant,
                          Symptom symptom) {
  if (!upstream.breaker || (symptom == Symptom::healthy && is_calm())) return;
  {
    const std::lock_guard lock{mutex_};
    if (symptom == Symptom::healthy && find_locked(upstream, replica) == nullptr) return;
    calm_ = false;
    Breaker& breaker = breakers_[name_of(upstream, replica)];
    const bool was_open = breaker.is_open();
    breaker.note(tenant, symptom, *upstream.breaker, instant_now());
    if (was_open || !breaker.is_open()) return;
  }
  Alert alert = opening(upstream, upstream.pool.replicas[replica].id);
  spdlog::warn("{}", alert.text);
  chores_.shared.alerts->announce(std::move(alert));
}

void UpstreamHealth::pause(const Upstream& upstream, std::size_t replica, Duration length) {
  if (!upstream.breaker) return;
  const std::lock_guard lock{mutex_};
  calm_ = false;
  breakers_[name_of(upstream, replica)].pause(instant_now() + length);
}

void UpstreamHealth::note_call(const Key& key) {
  if (key.retries.per_request == 0) return;
  const std::lock_guard lock{mutex_};
  budgets_[key.tenant->name].note_call(key.retries, instant_now());
}

bool UpstreamHealth::take_retry(const Key& key) {
  const std::lock_guard lock{mutex_};
  return budgets_[key.tenant->name].take(key.retries, instant_now());
}

std::vector<ReplicaHealth> UpstreamHealth::report() {
  const std::lock_guard lock{mutex_};
  std::vector<ReplicaHealth> all;
  for (const Upstream& upstream : snapshot_->policy().upstreams) {
    for (std::size_t replica = 0; replica < upstream.replicas.size(); ++replica) {
      ReplicaHealth& health =
          all.emplace_back(ReplicaHealth{upstream.name, upstream.pool.replicas[replica].id});
      if (const Breaker* breaker = find_locked(upstream, replica)) {
        health.is_open = breaker->is_open();
        health.is_paused = breaker->is_paused(instant_now());
        health.open_tenants = breaker->open_tenants();
      }
    }
  }
  return all;
}

void UpstreamHealth::sweep() {
  const std::lock_guard lock{mutex_};
  const Instant now = instant_now();
  absl::erase_if(budgets_, [&](const auto& entry) { return entry.second.is_idle(now); });
  for (const Upstream& upstream : snapshot_->policy().upstreams) {
    for (std::size_t replica = 0; upstream.breaker && replica < upstream.replicas.size(); ++replica) {
      Breaker* breaker = find_locked(upstream, replica);
      if (breaker != nullptr && breaker->sweep(*upstream.breaker, now))
        breakers_.erase(name_of(upstream, replica));
    }
  }
  calm_ = breakers_.empty();
  next_sweep_.set_in(sweep_interval);
}

}  // namespace tokenweir
