// A quick hash that is the same in every run, so that simulations repeat. Not for secrets.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace tokenweir {

constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t more) {
  const __uint128_t product = __uint128_t{(hash + 0x9e3779b97f4a7c15) ^ more} * 0xd6e8feb86659fd93;
  return (static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product)) + hash;
}

// Requires eight bytes.
inline std::uint64_t word_at(const char* bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

inline std::uint64_t mix(std::uint64_t hash, std::string_view text) {
  for (; text.size() >= 8; text.remove_prefix(8)) hash = mix(hash, word_at(&text.front()));
  std::uint64_t rest = text.size();
  for (const char byte : text) rest = rest << 8 | static_cast<unsigned char>(byte);
  return mix(hash, rest);
}

}  // namespace tokenweir
