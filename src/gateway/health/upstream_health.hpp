// The circuit breakers of upstreams' replicas, and tenants' retry budgets. Each gateway has its own.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "config/policy.hpp"
#include "net/loop.hpp"

namespace tokenweir {

class Context;
class Snapshot;

// Why a replica takes no request now.
struct Closure {
  Duration wait{};
  bool is_pause = false;  // It asked us to wait. Otherwise its circuit is open.
};

struct ReplicaHealth {
  std::string upstream;
  std::string replica;
  bool is_open = false;
  bool is_paused = false;
  std::size_t open_tenants = 0;
};

// Thread-safe.
class UpstreamHealth {
 public:
  UpstreamHealth(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  void reload(const std::shared_ptr<const Snapshot>& snapshot);

  // True if no replica has a closure.
  bool is_calm() const { return calm_.load(std::memory_order_relaxed); }
  std::optional<Closure> closure(const Upstream& upstream, std::size_t replica, std::string_view tenant);
  // Likewise, and if there is none the caller must send: it may be the probe.
  std::optional<Closure> pass(const Upstream& upstream, std::size_t replica, std::string_view tenant);
  void note(const Upstream& upstream, std::size_t replica, std::string_view tenant, Symptom symptom);
  void pause(const Upstream& upstream, std::size_t replica, Duration length);

  void note_call(const Key& key);
  bool take_retry(const Key& key);

  // Of every replica in the policy.
  std::vector<ReplicaHealth> report();

 private:
  using Name = std::pair<std::string, std::string>;
  static Name name_of(const Upstream& upstream, std::size_t replica) {
    return {upstream.name, upstream.pool.replicas[replica].id};
  }
  Breaker* find_locked(const Upstream& upstream, std::size_t replica);
  void sweep();

  Context& chores_;
  net::Timer next_sweep_;
  std::atomic<bool> calm_ = true;
  std::mutex mutex_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::map<Name, Breaker> breakers_;  // Only of those that have had trouble lately.
  StringMap<RetryBudget> budgets_;
};

}  // namespace tokenweir
