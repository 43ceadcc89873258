// A replicated ledger with all that it needs.
#pragma once

#include "store/redis/ledger/replicated_ledger.hpp"
#include "store/redis_servers.hpp"

namespace tokenweir::redis {

class KeptRecords final : public RecordKeeper {
 public:
  void keep(UsageRecord record) override {
    if (record.outcome == Outcome::recovered) recovered += record.cost.n;
    cost += record.cost.n;
  }
  void keep_or_fold(UsageRecord record) override { keep(std::move(record)); }
  bool healthy() const override { return true; }
  std::int64_t unwritten() const override { return 0; }

  std::atomic<std::int64_t> cost = 0;
  std::atomic<std::int64_t> recovered = 0;
};

struct TestReplica {
  TestReplica(const StoreSettings& settings, const std::filesystem::path& folder,
              std::function<Time()> clock = {})
      : client{settings},
        keys{settings.prefix},
        ledger{client, keys, settings, folder, records, {0s, std::move(clock)}} {}

  // As far as the store can tell.
  void die() { client.stop(); }

  KeptRecords records;
  Client client;
  Keys keys;
  ReplicatedLedger ledger;
};

inline std::vector<CounterView> peek_at(Ledger& ledger, const Claims& claims) {
  std::promise<std::optional<std::vector<CounterView>>> promise;
  auto future = promise.get_future();
  ledger.peek(claims, [kept = std::move(promise)](auto views) mutable { kept.set_value(std::move(views)); });
  return future.get().value();
}

}  // namespace tokenweir::redis
