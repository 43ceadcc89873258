#include "gateway/gateway.hpp"

#include <latch>
#include <optional>
#include <thread>

#include <sys/resource.h>

#include "config/machine.hpp"
#include "config/sizing.hpp"
#include "gateway/features.hpp"
#include "gateway/front_door.hpp"
#include "gateway/health/engine_watch.hpp"
#include "store/store.hpp"

namespace tokenweir {
namespace {

std::size_t counting_thread_count(const Policy& policy) {
  const std::size_t fitting =
      sizing_for(memory_limit(policy.server)).bodies_parsed_at_once(policy.edge.max_body);
  return std::clamp<std::size_t>(thread_count(policy.server), 2, fitting);
}

// Takes every descriptor that the system allows. A request needs two: its client's and its upstream's.
std::int64_t connections_within_descriptors() {
  constexpr std::int64_t for_other_uses = 128;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (const rlimit raised{limit.rlim_max, limit.rlim_max}; setrlimit(RLIMIT_NOFILE, &raised) == 0)
    limit = raised;
  return std::max<std::int64_t>(1, (saturate(limit.rlim_cur) - for_other_uses) / 2);
}

// Runs a context's loop. Before `start`, and after `join`, the controlling thread may touch what is on it.
class ContextThread {
 public:
  // `wind_up` runs on the thread, to end what it owns.
  ContextThread(Context& context, net::Task wind_up) : context_{context}, wind_up_{std::move(wind_up)} {}
  ~ContextThread() { join(); }

  void start() {
    thread_ = std::thread{[this] { context_.loop.run(); }};
  }

  void join() {
    if (!thread_.joinable()) return;
    context_.loop.post([this] {
      wind_up_();
      context_.detached.clear();
      context_.loop.post([this] { context_.loop.stop(); });
    });
    thread_.join();
  }

 private:
  Context& context_;
  net::Task wind_up_;
  std::thread thread_;
};

}  // namespace

// One I/O thread.
class Gateway::Worker {
 public:
  Worker(SharedServices& services, std::size_t index, const std::shared_ptr<const Snapshot>& snapshot)
      : context{services, index},
        door{context, snapshot},
        server{context.loop, door, snapshot->server_options()} {}

  Context context;
  FrontDoor door;
  net::Server server;
  std::optional<net::Listener> listener;  // The first worker's alone.
  ContextThread thread{context, [this] {
                         listener.reset();
                         server.close_all();
                       }};
};

// The thread for work that belongs to no request.
class Gateway::Chores {
 public:
  Chores(SharedServices& services, std::size_t index, const std::shared_ptr<const Snapshot>& snapshot)
      : context{services, index},
        features{context, snapshot},
        engine_watch{std::in_place, context, snapshot} {}

  Context context;
  Features features;
  std::optional<EngineWatch> engine_watch;
  ContextThread thread{context, [this] { engine_watch.reset(); }};
};

Gateway::Gateway(const std::shared_ptr<const Snapshot>& snapshot, Store& store)
    : services_{.store = store,
                .ledger = store.ledger(),
                .edge = Edge{connections_within_descriptors()},
                .access_log = AccessLog{snapshot->policy().server.access_log},
                .large_bodies = Turns{counting_thread_count(snapshot->policy())}} {
  const ServerSettings& settings = snapshot->policy().server;
  for (std::size_t index = 0; index < thread_count(settings); ++index) {
    workers_.push_back(std::make_unique<Worker>(services_, index, snapshot));
  }
  // One listener deals connections out evenly. A port for each thread would let a second process share it.
  Worker& first = *workers_.front();
  first.listener.emplace(first.context.loop, settings.listen,
                         [this, turn = std::size_t{0}](net::Accepted accepted) mutable {
                           Worker& worker = *workers_[turn++ % workers_.size()];
                           worker.context.loop.post([&worker, connection = std::move(accepted)]() mutable {
                             worker.server.adopt(std::move(connection));
                           });
                         });
  endpoint_ = first.listener->endpoint();
  chores_ = std::make_unique<Chores>(services_, workers_.size(), snapshot);
  chores_->thread.start();
  for (const auto& worker : workers_) worker->thread.start();
}

Gateway::~Gateway() { stop(); }

// The listener's worker goes first, and no loop is destroyed while another thread might post to it.
void Gateway::stop() {
  for (const auto& worker : workers_) worker->thread.join();
  chores_->thread.join();
  services_.large_bodies.stop();
}

void Gateway::reload(const std::shared_ptr<const Snapshot>& snapshot) {
  std::latch prepared{1};
  chores_->context.loop.post([&] {
    chores_->features.reload(snapshot);
    chores_->engine_watch.emplace(chores_->context, snapshot);
    prepared.count_down();
  });
  prepared.wait();
  std::latch applied{std::ssize(workers_)};
  for (const auto& each : workers_) {
    each->context.loop.post([&worker = *each, &snapshot, &applied] {
      worker.door.set_snapshot(snapshot);
      worker.server.set_options(snapshot->server_options());
      applied.count_down();
    });
  }
  applied.wait();
  services_.metrics.count_reload(true);
}

void Gateway::drain(net::Task done) {
  services_.draining = true;
  // Its last owner is the last worker to finish.
  const std::shared_ptr<net::Task> all_done{new net::Task{std::move(done)}, [](net::Task* task) {
                                              (*task)();
                                              delete task;
                                            }};
  Worker& first = *workers_.front();
  // Through the listener's worker, so that each connection that it has dealt out is adopted first.
  first.context.loop.post([this, &first, all_done] {
    first.listener.reset();
    for (const auto& each : workers_) {
      each->context.loop.post([&worker = *each, all_done] { worker.server.drain([all_done] {}); });
    }
  });
}

std::string Gateway::scrape_metrics() {
  return services_.metrics.scrape({.ledger = services_.ledger.live_state(),
                                   .store_healthy = services_.ledger.healthy(),
                                   .connections = services_.edge.connections(),
                                   .buffered = services_.buffers.used(),
                                   .dropped_log_lines = services_.access_log.dropped(),
                                   .replicas = services_.health->report(),
                                   .tools = services_.mcp->report()});
}

}  // namespace tokenweir
