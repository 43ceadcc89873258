// The data port: its I/O threads and all that they share.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// One thread controls it; any may call `scrape_metrics`.
class Gateway {
 public:
  // Starts serving. The ledger must outlive it. Throws std::runtime_error if the port or the log can't be
  // had.
  Gateway(const std::shared_ptr<const Snapshot>& snapshot, Ledger& ledger);
  // Cuts off and settles whatever is still running.
  ~Gateway();

  const Endpoint& endpoint() const { return endpoint_; }

  // Requests that have arrived keep their old snapshot.
  void reload(const std::shared_ptr<const Snapshot>& snapshot);
  void note_failed_reload() { services_.metrics.count_reload(false); }
  void reopen_log() { services_.access_log.reopen(); }

  // Stops accepting, and calls `done`, on any thread, once the last request has been answered.
  void drain(net::Task done);

  std::string scrape_metrics();

 private:
  class Worker;

  SharedServices services_;
  std::vector<std::unique_ptr<Worker>> workers_;
  Endpoint endpoint_;
};

}  // namespace tokenweir
