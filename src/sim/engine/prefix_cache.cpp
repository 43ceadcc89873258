#include "sim/engine/prefix_cache.hpp"

#include <vector>

#include "admission/mix.hpp"

namespace tokenweir::sim {

std::int64_t PrefixCache::use(std::uint64_t salt, std::span<const std::uint64_t> blocks) {
  std::vector<std::uint64_t> chain;
  chain.reserve(blocks.size());
  for (const std::uint64_t block : blocks) chain.push_back(mix(chain.empty() ? salt : chain.back(), block));
  std::int64_t hits = 0;
  while (hits < std::ssize(chain) && places_.contains(chain[hits])) ++hits;

  for (; !chain.empty(); chain.pop_back()) {
    const auto [place, is_new] = places_.try_emplace(chain.back());
    if (!is_new) by_age_.erase(place->second);
    place->second = by_age_.insert(by_age_.end(), chain.back());
  }
  for (; std::ssize(by_age_) > room_; by_age_.pop_front()) places_.erase(by_age_.front());
  return hits;
}

}  // namespace tokenweir::sim
