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
  // Starts serving. The store must outlive it, and be closed between `stop` and its end. Throws
  // std::runtime_error if the port or the log can't be had.
  Gateway(const std::shared_ptr<const Snapshot>& snapshot, Store& store);
  ~Gateway();

  // Cuts off and settles whatever is still running, and ends its threads.
  void stop();

  SharedServices& services() { return services_; }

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
  class Chores;

  SharedServices services_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::unique_ptr<Chores> chores_;  // After the workers, since its services may own things on their loops.
  Endpoint endpoint_;
};

}  // namespace tokenweir
