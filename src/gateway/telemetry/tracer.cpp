#include "gateway/telemetry/tracer.hpp"

#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// UNBUILT
Tracer::Tracer(Context&, const std::shared_ptr<const Snapshot>&) {}
Tracer::~Tracer() = default;
void Tracer::reload(const std::shared_ptr<const Snapshot>&) {}
void Tracer::observe(const UsageRecord&, const Particulars&) {}

}  // namespace tokenweir
