// Stands in for the ledger's file: it keeps and deletes the rows that LedgerFile does, and can lose power.
#pragma once

#include <vector>

#include "store/batch.hpp"

namespace tokenweir::proof {

class Disk {
 public:
  void commit(const Batch& batch);
  // How many commits a power cut can take.
  std::size_t unsynced() const { return commits_.size(); }
  // Keeps so many of those, from the oldest, and loses the rest.
  void keep(std::size_t commits);

  // These two see only what was synced or kept.
  Time time() const { return time_; }
  std::vector<StoredCounter> counters() const;

 private:
  struct Commit {
    Time time;
    std::size_t end_of_rows = 0;
    bool prunes = false;
  };

  void write(StoredCounter& row);

  std::vector<Commit> commits_;
  std::vector<StoredCounter> unsynced_rows_;
  std::vector<StoredCounter> rows_;
  Time time_;
};

}  // namespace tokenweir::proof
