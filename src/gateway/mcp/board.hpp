// What MCP requests share within one gateway. Other replicas have their own.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "config/settings/mcp.hpp"
#include "core/secret.hpp"
#include "net/loop.hpp"

namespace tokenweir {
class Snapshot;
}

namespace tokenweir::mcp {

// Thread-safe. It must outlive what it gives out.
class Board {
 public:
  // Calls an action when it is destroyed.
  using Entry = std::shared_ptr<void>;

  struct Circuits {
    bool is_open = false;  // The common one.
    std::size_t open_tenants = 0;
  };

  static constexpr std::int64_t most_waiting = 256;
  static constexpr std::int64_t asks_per_minute = 60;
  static constexpr std::int64_t most_passes = 1000;

  void set_snapshot(std::shared_ptr<const Snapshot> snapshot);
  std::shared_ptr<const Snapshot> snapshot();

  // How long the tool's circuit stays open for the tenant. After `pass` finds it closed, the caller must
  // send.
  std::optional<Duration> closure(const Tool& tool, std::string_view tenant, Instant now);
  std::optional<Duration> pass(const Tool& tool, std::string_view tenant, Instant now);
  // True if this opened the circuit for everyone.
  bool note(const Tool& tool, std::string_view tenant, Symptom symptom, Instant now);
  // Forgets the tenants that have not failed for a long while.
  Circuits circuits_of(const Tool& tool, Instant now);

  // Each admitted request earns passes, on which messages that only follow one up need no request credit.
  void earn_passes(std::string_view tenant, Instant now);
  bool take_pass(std::string_view tenant);
  // Counts one request for a person's approval, or says how long until there may be another.
  std::optional<Duration> take_ask(std::string_view tenant, Instant now);
  // For a call that waits outside the ledger's queue. Null if its tenant has too many.
  Entry take_seat(const std::string& tenant, Instant now);

  // While the entry lasts, `cancel` with that name calls `action`, under the board's lock.
  Entry enlist(std::string name, net::Task action);
  // False if no call here has that name.
  bool cancel(const std::string& name);

  // Tells this process's marks in the store from those of one that has died.
  const std::string process = new_secret("");

 private:
  struct TenantState {
    std::int64_t passes = 0;
    std::int64_t waiting = 0;
    std::int64_t asks = 0;
    Instant minute_ends = Instant::min();
    Instant last_seen;
  };

  TenantState& tenant_locked(std::string_view name, Instant now);

  std::mutex mutex_;
  std::shared_ptr<const Snapshot> snapshot_;
  StringMap<Breaker> breakers_;  // By full name, and only of tools that have had trouble lately.
  StringMap<TenantState> tenants_;
  Instant next_sweep_ = Instant::min();
  std::multimap<std::string, net::Task> calls_;
};

}  // namespace tokenweir::mcp
