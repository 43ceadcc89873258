// What is kept of a prompt to route it by. Pure.
#pragma once

#include <cstdint>
#include <vector>

#include "config/policy.hpp"
#include "protocol/format.hpp"
#include "protocol/json/lazy_root.hpp"

namespace tokenweir {

using PrefixMarks = std::vector<std::uint64_t>;

// Empty unless the upstream routes by prefix.
PrefixMarks mark_prefixes(const Upstream& upstream, const Format& format, json::LazyRoot& root);

}  // namespace tokenweir
