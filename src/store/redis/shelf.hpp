// The shelf that replicas share. A call on one key is one round trip to its tenant's slot.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "store/redis/client.hpp"
#include "store/redis/keys.hpp"
#include "store/redis/routine.hpp"
#include "store/shelf.hpp"

namespace tokenweir::redis {

// Thread-safe. It owns one thread, which keeps the racks' rosters, removes what has expired, lists and
// purges.
//
// A tenant's room is exact. A rack's is judged by the total that this replica heard last, so it can be passed
// by what the replicas put in a moment. A value is as durable as the store's own settings make it.
class SharedShelf final : public Shelf {
 public:
  // The client must last until `close`.
  SharedShelf(Client& client, Keys keys);
  ~SharedShelf() override { close(); }

  // Waits for the answers to all calls so far. Later ones are `unavailable`.
  void close();

  void get(ShelfKey key, Later<ShelfAnswer> later) override;
  void put(ShelfKey key, ShelfPut put, Later<ShelfAnswer> later) override;
  void erase(ShelfKey key, Later<ShelfAnswer> later) override;
  // Those that expire first come first.
  void list(std::string rack, std::optional<std::string> tenant, std::size_t most,
            Later<std::optional<std::vector<Shelved>>> later) override;
  void purge(std::string rack, std::optional<std::string> tenant,
             Later<std::optional<std::int64_t>> later) override;

 private:
  struct BayState {
    std::int64_t stamp = 0;
    std::int64_t size = 0;
    std::int64_t due = 0;
  };
  struct Rack {
    Bytes total;
    std::optional<Bytes> evicts_above;
    std::map<std::string, BayState> unreported;  // By tenant.
  };
  struct Roster {
    std::int64_t now = 0;
    Bytes total;
    std::vector<std::pair<std::string, std::int64_t>> bays;  // Each tenant, and when its bay is due.
  };
  // It is told whether the rosters are up to date.
  using Errand = Later<bool>;

  Words keys_of(const std::string& rack, const std::string& tenant) const;
  void ask(ShelfKey key, const Words& arguments, Later<ShelfAnswer> later);
  void answer(const ShelfKey& key, Reply reply, bool is_put, Later<ShelfAnswer> later);
  void note(const std::string& rack, const std::string& tenant, const Reply& reply);
  void send_on(Errand errand);

  // These block.
  Reply call(const std::string& rack, const std::string& tenant, const Words& arguments);
  Roster report(const std::string& rack, std::size_t most);
  std::vector<std::string> tenants_of(const std::string& rack, const std::optional<std::string>& tenant,
                                      std::size_t most);
  bool tidy(const std::string& rack);
  Duration work();

  Client& client_;
  const Keys keys_;

  std::mutex mutex_;  // Guards from here to `closed_`. Never held across I/O or a callback.
  std::map<std::string, Rack> racks_;
  std::vector<Errand> errands_;
  std::int64_t unanswered_ = 0;
  bool closed_ = false;

  std::condition_variable all_answered_;
  Routine routine_;
};

}  // namespace tokenweir::redis
