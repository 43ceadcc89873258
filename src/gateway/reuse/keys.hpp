// What tells whether an answer can be given again. Pure.
#pragma once

#include "config/policy.hpp"
#include "protocol/format.hpp"
#include "protocol/json/lazy_root.hpp"

namespace tokenweir {

struct ReuseKeys {};

// Completes what was read from the head.
void read_reuse_keys(const Key& key, const Format& format, json::LazyRoot& root, ReuseKeys& keys);

}  // namespace tokenweir
