// The fake engine's capacity: slots and a KV pool, given out first come, first served. No I/O and no clock;
// the caller serialises access.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "core/time.hpp"
#include "core/units.hpp"

namespace tokenweir::fake {

class Slots {
 public:
  Slots(std::int64_t slots, Tokens kv_pool) : slots_{slots}, kv_pool_{kv_pool} {}

  // Ids rise in order of arrival. Requires kv_tokens <= the pool.
  void enqueue(std::uint64_t id, Tokens kv_tokens) { waiting_.emplace(id, kv_tokens); }
  // Starts the oldest waiting request if it fits. No other passes it.
  std::optional<std::uint64_t> start_next(Instant now);
  // Whether it is waiting or running.
  void remove(std::uint64_t id, Instant now);

  std::int64_t running() const { return static_cast<std::int64_t>(running_.size()); }
  std::int64_t waiting() const { return static_cast<std::int64_t>(waiting_.size()); }
  std::int64_t peak_running() const { return peak_running_; }
  Tokens kv_used() const { return kv_used_; }
  // Summed over the slots.
  Duration busy_time(Instant now) const { return busy_time_ + (now - changed_) * running(); }

 private:
  void tally_busy_time(Instant now);

  std::int64_t slots_;
  Tokens kv_pool_;
  Tokens kv_used_;
  std::map<std::uint64_t, Tokens> waiting_;
  absl::flat_hash_map<std::uint64_t, Tokens> running_;
  std::int64_t peak_running_ = 0;
  Duration busy_time_{};
  Instant changed_;
};

}  // namespace tokenweir::fake
