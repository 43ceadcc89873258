#include "gateway/abuse/watch.hpp"

#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// UNBUILT
AbuseWatch::AbuseWatch(Context&, const std::shared_ptr<const Snapshot>&) {}
AbuseWatch::~AbuseWatch() = default;
void AbuseWatch::reload(const std::shared_ptr<const Snapshot>&) {}
std::optional<Refusal> AbuseWatch::check(const Arrival&) { return {}; }
void AbuseWatch::observe(const UsageRecord&, const Particulars&) {}

}  // namespace tokenweir
