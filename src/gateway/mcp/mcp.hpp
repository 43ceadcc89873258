// The MCP gateway, at /mcp/<server>.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gateway/arrival.hpp"
#include "net/server.hpp"

namespace tokenweir {

class Context;
class Snapshot;

namespace mcp {
class Board;
}

struct ToolHealth {
  std::string tool;
  bool is_open = false;  // Its circuit, for everyone.
  std::size_t open_tenants = 0;
};

// Thread-safe.
class Mcp {
 public:
  Mcp(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  ~Mcp();
  void reload(const std::shared_ptr<const Snapshot>& snapshot);

  // Takes any method, on the context's thread.
  void serve(Context& context, net::Exchange& exchange, Arrival arrival);
  // Of every tool in the policy that has a breaker.
  std::vector<ToolHealth> report();

 private:
  std::unique_ptr<mcp::Board> board_;
};

}  // namespace tokenweir
