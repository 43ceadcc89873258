#include "proof/disk.hpp"

#include <tuple>

namespace tokenweir::proof {
namespace {

auto identity_of(const StoredCounter& row) {
  const Limit& limit = row.counter.limit();
  return std::tie(limit.meter, limit.period, row.owner.scope, limit.shape, row.counter.window().end,
                  row.owner.tenant, row.owner.name, row.owner.model);
}

bool has_expired(const Counter& counter, Time now) {
  if (counter.limit().shape == Shape::window && counter.held() > 0) return false;
  const auto left = counter.reset_after();
  return left && counter.updated() + *left <= now;
}

}  // namespace

void Disk::commit(const Batch& batch) {
  for (const Batch::CounterRow& row : batch.counters)
    unsynced_rows_.push_back({*row.owner, row.counter, row.mark});
  commits_.push_back({batch.time, unsynced_rows_.size(), batch.prune});
  if (batch.sync) keep(commits_.size());
}

void Disk::write(StoredCounter& row) {
  const auto known = std::ranges::find_if(
      rows_, [&](const StoredCounter& each) { return identity_of(each) == identity_of(row); });
  if (row.counter.is_idle()) {
    if (known != rows_.end()) rows_.erase(known);
  } else if (known == rows_.end()) {
    rows_.push_back(std::move(row));
  } else {
    known->counter = row.counter;
    known->mark = row.mark;
  }
}

void Disk::keep(std::size_t commits) {
  std::size_t next_row = 0;
  for (const Commit& commit : std::span{commits_}.first(commits)) {
    for (; next_row < commit.end_of_rows; ++next_row) write(unsynced_rows_[next_row]);
    time_ = commit.time;
    if (commit.prunes) std::erase_if(rows_, [&](const auto& row) { return has_expired(row.counter, time_); });
  }
  commits_.clear();
  unsynced_rows_.clear();
}

std::vector<StoredCounter> Disk::counters() const {
  std::vector<StoredCounter> counters;
  for (const StoredCounter& row : rows_) {
    // The file has what was used, and not what was held.
    Counter counter{row.counter.limit(), row.counter.window(), row.counter.updated()};
    counter.charge(row.counter.used());
    counters.push_back({row.owner, counter, row.mark});
  }
  // A last flush lists its rows by address, which a replay would not repeat.
  std::ranges::sort(counters, {}, identity_of);
  return counters;
}

}  // namespace tokenweir::proof
