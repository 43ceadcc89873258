// A model of an engine's prefix cache. Pure.
#pragma once

#include <cstdint>
#include <list>
#include <span>

#include <absl/container/flat_hash_map.h>

namespace tokenweir::sim {

// It drops the block that was used longest ago, and a prompt's last blocks before its first.
class PrefixCache {
 public:
  explicit PrefixCache(std::int64_t blocks) : room_{blocks} {}

  // How many of the first blocks it had; afterwards it has them all, as far as they fit. Prompts with
  // different salts share nothing.
  std::int64_t use(std::uint64_t salt, std::span<const std::uint64_t> blocks);

 private:
  std::int64_t room_;
  std::list<std::uint64_t> by_age_;
  absl::flat_hash_map<std::uint64_t, std::list<std::uint64_t>::iterator> places_;
};

}  // namespace tokenweir::sim
