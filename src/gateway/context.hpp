// What a request can reach: the things that the process shares, and those of its own thread.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <string_view>

#include "gateway/buffers.hpp"
#include "gateway/call/input_sizer.hpp"
#include "gateway/edge.hpp"
#include "gateway/particulars.hpp"
#include "gateway/telemetry/access_log.hpp"
#include "gateway/telemetry/metrics.hpp"
#include "gateway/turns.hpp"
#include "net/client.hpp"
#include "net/server.hpp"
#include "store/ledger.hpp"

namespace tokenweir {

class AbuseWatch;
class Alerts;
class Answers;
class Directory;
class Mcp;
class PrefixRouter;
class Store;
class Tasks;
class TenantApi;
class Tracer;
class UpstreamHealth;

// The ids of the background responses that are being followed. Thread-safe.
class FollowedResponses {
 public:
  void insert(const std::string& id);
  void erase(const std::string& id);
  bool contains(const std::string& id) const;

 private:
  mutable std::mutex mutex_;
  std::set<std::string> ids_;
};

// Each member is thread-safe.
struct SharedServices {
  Store& store;
  Ledger& ledger;
  Edge edge;
  BufferBudget buffers;
  InputSizer input_sizer;
  FollowedResponses followed;
  Metrics metrics;
  AccessLog access_log;
  Turns large_bodies;
  std::atomic<bool> draining = false;

  // The gateway owns these, and makes them in this order before any of its threads starts. Each is made on
  // the context for chores, and reloaded on that one's thread. They end after the threads and the store have.
  Alerts* alerts = nullptr;
  Tracer* tracer = nullptr;
  Directory* directory = nullptr;
  UpstreamHealth* health = nullptr;
  AbuseWatch* abuse = nullptr;
  PrefixRouter* prefixes = nullptr;
  Answers* answers = nullptr;
  Tasks* tasks = nullptr;
  TenantApi* tenant_api = nullptr;
  Mcp* mcp = nullptr;
};

// For one thread alone: an I/O thread, or the one for chores. Neither may block.
class Context {
 public:
  // `index` is the thread's own number.
  Context(SharedServices& services, std::size_t index);

  HoldId new_hold_id() { return HoldId{++last_hold_id_}; }
  std::string new_request_id();

  // The meter step: every record that is given to the ledger comes here too.
  void meter(const UsageRecord& record, const Particulars& particulars);
  // Tells the operator of an upstream's trouble, at most once a second.
  void warn(std::string_view upstream, std::string_view trouble);

  SharedServices& shared;
  Metrics::Recorder metrics;
  net::Loop loop;
  net::Client client{loop};
  // Calls that go on without a client.
  std::set<std::shared_ptr<net::Handler>> detached;
  // Scratch space, which no request keeps past one turn of the loop.
  std::string headers;
  std::string events;
  std::mt19937_64 random;  // Not for secrets.

 private:
  std::uint64_t last_hold_id_;
  Instant next_warning_;
};

}  // namespace tokenweir
