// The parse step, and the counting half of the bound step. It is the only work whose cost a client chooses,
// so for a large body it is done off the I/O threads.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gateway/buffers.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// A request's body and what was read from it. It owns or keeps alive all that it needs, so it can be handed
// to another thread. It is never moved, because `request` views `body`.
struct Submission {
  Submission(std::shared_ptr<const Snapshot> under, const Key& from, const Format& in, BufferBudget& budget)
      : snapshot{std::move(under)},
        key{from},
        format{in},
        lease{budget, from.tenant->name, snapshot->policy().edge} {}

  // Sets the fields after `body`, in order, as far as it gets before a refusal.
  void read();

  std::shared_ptr<const Snapshot> snapshot;
  const Key& key;
  const Format& format;
  BufferLease lease;
  std::string body;

  std::unique_ptr<ParsedRequest> request;
  const Model* model = nullptr;
  Ask ask;
  std::optional<Refusal> refusal;
};

}  // namespace tokenweir
