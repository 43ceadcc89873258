// What the ledger runs in the store. Each script uses one key, so it also runs while its slot is moving.
#pragma once

#include "store/redis/client.hpp"

namespace tokenweir::redis {

// Takes a Message to one tenant's counters, or to the shared ones, and gives an Answer.
const Script& counters_script();
// Renews a run's lease, and tells who else runs.
const Script& runs_script();

}  // namespace tokenweir::redis
