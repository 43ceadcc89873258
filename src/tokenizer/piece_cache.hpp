// Remembers the counts of short pieces for one vocabulary. One thread owns it.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tokenweir::bpe {

// An entry holds its whole piece, and a piece has only two places to be. So chosen text can evict entries,
// but can't change a count or lengthen a lookup.
class PieceCache {
 public:
  static constexpr std::size_t longest_piece = 15;

  // The piece's bytes padded with zeros, then a byte of its size (high half) and its count (low half).
  struct Entry {
    std::uint64_t low = 0;
    std::uint64_t high = 0;
  };

  // Requires 1 <= size <= longest_piece, and that `readable` >= size bytes may be read.
  static Entry key(const char* piece, std::size_t size, std::size_t readable) {
    static_assert(std::endian::native == std::endian::little);
    std::array<std::uint64_t, 2> words{};
    if (readable >= sizeof words) [[likely]] {
      std::memcpy(words.data(), piece, sizeof words);
    } else {
      std::memcpy(words.data(), piece, size);
    }
    return {words[0] & masks[size][0], (words[1] & masks[size][1]) | std::uint64_t{size} << size_shift};
  }

  // 0 if unknown.
  std::size_t find(Entry key) {
    Set& set = set_of(key);
    if (holds(set.recent, key)) [[likely]]
      return count_in(set.recent);
    if (!holds(set.older, key)) return 0;
    std::swap(set.recent, set.older);
    return count_in(set.recent);
  }

  void insert(Entry key, std::size_t count) {
    Set& set = set_of(key);
    set.older = set.recent;
    set.recent = {key.low, key.high | std::uint64_t{count} << count_shift};
  }

 private:
  static constexpr int index_bits = 15;
  static constexpr int count_shift = 56;
  static constexpr int size_shift = 60;
  static constexpr std::uint64_t count_mask = std::uint64_t{15} << count_shift;

  static constexpr auto masks = [] {
    std::array<std::array<std::uint64_t, 2>, longest_piece + 1> all{};
    for (std::size_t size = 0; size < all.size(); ++size) {
      for (std::size_t byte = 0; byte < size; ++byte)
        all[size][byte / 8] |= std::uint64_t{0xFF} << byte % 8 * 8;
    }
    return all;
  }();

  struct alignas(32) Set {
    Entry recent;
    Entry older;
  };

  static bool holds(Entry entry, Entry key) {
    return ((entry.low ^ key.low) | ((entry.high & ~count_mask) ^ key.high)) == 0;
  }
  static std::size_t count_in(Entry entry) { return (entry.high & count_mask) >> count_shift; }

  Set& set_of(Entry key) {
    return sets_[(key.low * 0x9E3779B97F4A7C15 + key.high * 0xC2B2AE3D27D4EB4F) >> (64 - index_bits)];
  }

  std::array<Set, std::size_t{1} << index_bits> sets_;
};

}  // namespace tokenweir::bpe
