// Every change that operators have made, in one order for all replicas. It is both the audit log and the
// stored form of what they changed: each replica replays it. Nothing in it is ever removed.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/time.hpp"

namespace tokenweir {

struct JournalEntry {
  std::int64_t number = 0;  // From 1, with no gaps. The journal sets it, and the time.
  Time time;
  std::string actor;
  std::string action;   // "key.create". The names are public and stored.
  std::string tenant;   // Empty if it is about none.
  std::string details;  // A JSON object, which never holds a secret or a prompt.
};

// Thread-safe. Every call may block, so none is for an I/O thread; each throws std::runtime_error if the
// store fails.
class Journal {
 public:
  // Called for one entry at a time, in order, on any thread. It must not throw, or call the journal.
  using Follower = std::function<void(const JournalEntry&)>;

  virtual ~Journal() = default;

  // Returns once the entry would survive a crash and this process's followers have seen it. With `if_last`,
  // it is appended only if that is the last entry's number; if not, nothing is returned, and the followers
  // have seen the entries that came first.
  virtual std::optional<JournalEntry> append(JournalEntry entry,
                                             std::optional<std::int64_t> if_last = {}) = 0;

  // The number of the last entry that followers have seen; 0 if there is none.
  virtual std::int64_t last() = 0;
  virtual std::vector<JournalEntry> read(std::int64_t after, std::size_t most) = 0;

  // Shows the follower every entry whose action starts with one of `prefixes`: the past ones before it
  // returns, and other replicas' within a moment. The follower must last until the store is closed.
  virtual void follow(std::vector<std::string> prefixes, Follower follower) = 0;
};

}  // namespace tokenweir
