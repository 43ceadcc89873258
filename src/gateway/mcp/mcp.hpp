// The MCP gateway, at /mcp/<server>.
#pragma once

#include <memory>

#include "gateway/arrival.hpp"
#include "net/server.hpp"

namespace tokenweir {

class Context;
class Snapshot;

namespace mcp {
class Board;
}

// Thread-safe.
class Mcp {
 public:
  Mcp(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  ~Mcp();
  void reload(const std::shared_ptr<const Snapshot>& snapshot);

  // Takes any method, on the context's thread.
  void serve(Context& context, net::Exchange& exchange, Arrival arrival);

 private:
  std::unique_ptr<mcp::Board> board_;
};

}  // namespace tokenweir
