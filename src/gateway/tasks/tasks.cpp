#include "gateway/tasks/tasks.hpp"

#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// UNBUILT
Tasks::Tasks(Context&, const std::shared_ptr<const Snapshot>&) {}
Tasks::~Tasks() = default;
void Tasks::reload(const std::shared_ptr<const Snapshot>&) {}
void Tasks::link(UsageRecord&, bool) {}

}  // namespace tokenweir
