// The services that have state of their own, in the order in which they may use each other.
#pragma once

#include "gateway/abuse/watch.hpp"
#include "gateway/context.hpp"
#include "gateway/health/upstream_health.hpp"
#include "gateway/identity/directory.hpp"
#include "gateway/mcp/mcp.hpp"
#include "gateway/prefix/router.hpp"
#include "gateway/reuse/answers.hpp"
#include "gateway/tasks/tasks.hpp"
#include "gateway/tasks/tenant_api.hpp"
#include "gateway/telemetry/alerts.hpp"
#include "gateway/telemetry/tracer.hpp"

namespace tokenweir {

// It enters each of them in the shared services, which must outlive it.
class Features {
 public:
  Features(Context& chores, const std::shared_ptr<const Snapshot>& snapshot)
      : all_{make(chores.shared.alerts, chores, snapshot),     make(chores.shared.tracer, chores, snapshot),
             make(chores.shared.directory, chores, snapshot),  make(chores.shared.health, chores, snapshot),
             make(chores.shared.abuse, chores, snapshot),      make(chores.shared.prefixes, chores, snapshot),
             make(chores.shared.answers, chores, snapshot),    make(chores.shared.tasks, chores, snapshot),
             make(chores.shared.tenant_api, chores, snapshot), make(chores.shared.mcp, chores, snapshot)} {}

  // On the thread for chores.
  void reload(const std::shared_ptr<const Snapshot>& snapshot) {
    for (Reloader& each : all_) each(snapshot);
  }

 private:
  // It owns its service.
  using Reloader = absl::AnyInvocable<void(const std::shared_ptr<const Snapshot>&)>;

  template <class Service>
  static Reloader make(Service*& entry, Context& chores, const std::shared_ptr<const Snapshot>& snapshot) {
    auto service = std::make_unique<Service>(chores, snapshot);
    entry = service.get();
    return [owned = std::move(service)](const std::shared_ptr<const Snapshot>& next) { owned->reload(next); };
  }

  std::array<Reloader, 10> all_;  // An array ends its elements last first.
};

}  // namespace tokenweir
