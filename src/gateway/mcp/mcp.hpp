// The MCP gateway, at /mcp/<server>.
#pragma once

#include <memory>

#include "gateway/arrival.hpp"
#include "net/server.hpp"

namespace tokenweir {

class Context;
class Snapshot;

// Thread-safe.
class Mcp {
 public:
  Mcp(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  ~Mcp();
  void reload(const std::shared_ptr<const Snapshot>& snapshot);

  // Takes any method, on the context's thread.
  void serve(Context& context, net::Exchange& exchange, Arrival arrival);
};

}  // namespace tokenweir
