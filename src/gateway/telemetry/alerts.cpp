#include "gateway/telemetry/alerts.hpp"

#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// UNBUILT
Alerts::Alerts(Context&, const std::shared_ptr<const Snapshot>&) {}
Alerts::~Alerts() = default;
void Alerts::reload(const std::shared_ptr<const Snapshot>&) {}
void Alerts::announce(Alert) {}
void Alerts::observe(const UsageRecord&, const Particulars&) {}

}  // namespace tokenweir
