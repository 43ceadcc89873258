// What the whole process knows of answers that can be given again.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/usage_record.hpp"
#include "gateway/buffers.hpp"
#include "gateway/reuse/flights.hpp"
#include "gateway/reuse/question_index.hpp"

namespace tokenweir {

class Context;
class Snapshot;

// Thread-safe.
class Answers {
 public:
  struct Tally {
    std::int64_t hits = 0;
    std::int64_t semantic_hits = 0;
    std::int64_t misses = 0;
    std::int64_t replays = 0;
    NanoUsd saved;
  };

  Answers(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  // Each request brings its own policy.
  void reload(const std::shared_ptr<const Snapshot>& /*snapshot*/) {}

  // `Reuse::none` counts a miss.
  void count(const std::string& tenant, Reuse how, NanoUsd saved = {});
  std::map<std::string, Tally> tallies() const;

  reuse::Flights flights;
  reuse::QuestionIndex questions;
  // For streams that are recorded only in case an SDK retries. They must not crowd out requests.
  BufferBudget spare_buffers;

 private:
  void sweep();

  Context& chores_;
  net::Timer sweeper_;
  std::atomic<bool> is_sweeping_ = false;
  mutable std::mutex mutex_;
  StringMap<Tally> tallies_;
};

}  // namespace tokenweir
