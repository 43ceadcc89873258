// What a request can reach: the things that the process shares, and those of its own thread.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <string_view>

#include "gateway/access_log.hpp"
#include "gateway/buffers.hpp"
#include "gateway/edge.hpp"
#include "gateway/input_sizer.hpp"
#include "gateway/metrics.hpp"
#include "gateway/turns.hpp"
#include "net/client.hpp"
#include "net/server.hpp"
#include "store/ledger.hpp"

namespace tokenweir {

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
  Ledger& ledger;
  Edge edge;
  BufferBudget buffers;
  InputSizer input_sizer;
  FollowedResponses followed;
  Metrics metrics;
  AccessLog access_log;
  Turns large_bodies;
  std::atomic<bool> draining = false;
};

// For one I/O thread alone.
class Context {
 public:
  // `index` is the thread's own number.
  Context(SharedServices& services, std::size_t index);

  HoldId new_hold_id() { return HoldId{++last_hold_id_}; }
  std::string new_request_id();

  // The meter step. `model` is the policy's name or pattern.
  void meter(const UsageRecord& record, std::string_view model, std::string_view ip);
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

 private:
  std::uint64_t last_hold_id_;
  std::mt19937_64 random_;
  Instant next_warning_;
};

}  // namespace tokenweir
