// The shared shelf's scripts. Times are the store's, in microseconds.
#pragma once

#include "store/redis/client.hpp"

namespace tokenweir::redis {

// A bay is one tenant's part of a rack. Its keys are a hash of its values, and their names by expiry.
// ARGV[1] is the operation, and every answer is {status, stamp, size, due, growth, found...}:
//
//   get NAME, erase NAME, list MOST, purge
//   put NAME VALUE TTL IF_VERSION PER_TENANT SPARE EVICTS    SPARE is how much the bay may grow.
//   trim BYTES BEFORE    Removes what has expired, and BYTES of what expires no later than BEFORE.
//
// The status is a ShelfAnswer's or, for `purge`, the count. The stamp rises with each change, `due` is the
// first expiry, and each value found is {name, value, version, expires}.
const Script& bay_script();

// A rack's bays lie in many slots, so its roster lists them. Its keys are a hash of their sizes, and their
// tenants by `due`. It takes MOST, then TENANT STAMP SIZE DUE for each bay that has changed, and answers with
// {now, total size, {tenant, due, ...}} of the MOST bays that are due first; of all for 0.
const Script& roster_script();

}  // namespace tokenweir::redis
