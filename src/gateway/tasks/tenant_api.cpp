#include "gateway/tasks/tenant_api.hpp"

#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// UNBUILT
TenantApi::TenantApi(Context&, const std::shared_ptr<const Snapshot>&) {}
TenantApi::~TenantApi() = default;
void TenantApi::reload(const std::shared_ptr<const Snapshot>&) {}
void TenantApi::serve(Context&, net::Exchange& exchange, Arrival) { exchange.respond(404, "", ""); }

}  // namespace tokenweir
