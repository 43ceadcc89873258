#include "gateway/prefix/router.hpp"

#include <mutex>

#include "admission/prefix/memory.hpp"
#include "gateway/context.hpp"
#include "gateway/prefix/salts.hpp"
#include "gateway/snapshot.hpp"
#include "store/store.hpp"

namespace tokenweir {
namespace {

constexpr Duration wait_for_secret_at_start = 5s;

bool uses_salts(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.policy().upstreams, &Upstream::cache_salt);
}

}  // namespace

struct PrefixRouter::State {
  explicit State(Context& chores) : salts{chores.loop, chores.shared.store.shelf()} {}

  CacheSalts salts;
  std::mutex mutex;
  PrefixMemory memory;
};

PrefixRouter::PrefixRouter(Context& chores, const std::shared_ptr<const Snapshot>& snapshot)
    : state_{std::make_unique<State>(chores)} {
  if (uses_salts(*snapshot)) state_->salts.start(wait_for_secret_at_start);
}

PrefixRouter::~PrefixRouter() = default;

void PrefixRouter::reload(const std::shared_ptr<const Snapshot>& snapshot) {
  if (uses_salts(*snapshot)) state_->salts.start(Duration{});
}

std::vector<std::int64_t> PrefixRouter::match(const Upstream& upstream, std::string_view tenant,
                                              const PrefixMarks& marks, Tokens input) {
  const std::lock_guard lock{state_->mutex};
  return state_->memory.match(upstream.pool, tenant, marks, input);
}

void PrefixRouter::note(const Upstream& upstream, std::size_t replica, std::string_view tenant,
                        const PrefixMarks& marks) {
  const Time now = utc_now();
  const std::lock_guard lock{state_->mutex};
  state_->memory.note(upstream.pool.replicas.at(replica), tenant, marks, now);
}

std::string PrefixRouter::cache_salt(const Upstream&, std::string_view tenant) const {
  return state_->salts.of(tenant);
}

}  // namespace tokenweir
