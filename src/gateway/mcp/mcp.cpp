#include "gateway/mcp/mcp.hpp"

#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// UNBUILT
Mcp::Mcp(Context&, const std::shared_ptr<const Snapshot>&) {}
Mcp::~Mcp() = default;
void Mcp::reload(const std::shared_ptr<const Snapshot>&) {}
void Mcp::serve(Context&, net::Exchange& exchange, Arrival) { exchange.respond(404, "", ""); }

}  // namespace tokenweir
