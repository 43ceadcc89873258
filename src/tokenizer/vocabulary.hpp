// A byte-pair vocabulary, read in place from one block of memory. Immutable, so any thread may use it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tokenweir::bpe {

// Names a token, and orders merges: the lowest goes first. The first 256 are the single bytes.
using Rank = std::uint32_t;
inline constexpr int rank_bits = 21;
inline constexpr Rank no_token = (1U << rank_bits) - 1;
inline constexpr Rank first_merged_rank = 256;

// The block holds a Header, then the filter's words, the merge slots, the trie's nodes and the tokens.
namespace layout {

struct Header {
  std::uint32_t merge_slots;
  std::uint32_t trie_nodes;
  std::uint64_t longest_token;
};

// A double-array trie: a node's child by byte b is node `base + b`, if that node's label is b.
struct TrieNode {
  static constexpr std::uint32_t unused = 256;
  std::uint32_t label : 9 = unused;
  std::uint32_t base : 23 = 0;
  Rank token = no_token;
};

struct Token {
  Rank left = no_token;  // The two that merge to make it.
  Rank right = no_token;
  std::uint32_t size : 8 = 0;
  Rank longest_prefix : 24 = no_token;
};

// Merges are in a linearly probed table of `pair << rank_bits | merged`, with 0 for a free slot. Most pairs
// don't merge, and a Bloom filter that fits the processor's cache says so first.
struct Pair {
  static constexpr int filter_index_bits = 15;
  static constexpr std::size_t filter_words = std::size_t{1} << filter_index_bits;
  static constexpr std::uint32_t spare_slots = 256;  // At the end, so that probing never wraps.

  Pair(Rank left, Rank right)
      : key{std::uint64_t{left} << rank_bits | right}, hash{key * 0x9E3779B97F4A7C15} {}

  std::size_t filter_word() const { return hash >> (64 - filter_index_bits); }
  std::uint64_t filter_bits() const { return 1ULL << (hash >> 43 & 63) | 1ULL << (hash >> 37 & 63); }
  std::size_t first_slot(std::uint32_t slots) const { return (hash >> 32) * (slots - spare_slots) >> 32; }

  std::uint64_t key;
  std::uint64_t hash;
};

}  // namespace layout

// The longest token that a text starts with. Requires a text that is not empty.
inline Rank longest_match(const layout::TrieNode* trie, std::string_view text) {
  Rank longest = no_token;
  std::uint32_t base = trie[0].base;
  for (const char character : text) {
    const auto byte = static_cast<std::uint8_t>(character);
    const layout::TrieNode node = trie[base + byte];
    if (node.label != byte) break;
    if (node.token != no_token) longest = node.token;
    base = node.base;
  }
  return longest;
}

class Vocabulary {
 public:
  // `block` comes from `build_vocabulary`, is aligned to 8 bytes and must outlive this.
  explicit Vocabulary(const std::byte* block)
      : header_{reinterpret_cast<const layout::Header*>(block)},
        filter_{reinterpret_cast<const std::uint64_t*>(header_ + 1)},
        merges_{filter_ + layout::Pair::filter_words},
        trie_{reinterpret_cast<const layout::TrieNode*>(merges_ + header_->merge_slots)},
        tokens_{reinterpret_cast<const layout::Token*>(trie_ + header_->trie_nodes)} {}

  std::size_t longest_token() const { return header_->longest_token; }
  const layout::Token& token(Rank rank) const { return tokens_[rank]; }
  Rank longest_match(std::string_view text) const { return bpe::longest_match(trie_, text); }

  // The token that these two merge into, or `no_token`.
  Rank merged(Rank left, Rank right) const {
    const layout::Pair pair{left, right};
    if ((~filter_[pair.filter_word()] & pair.filter_bits()) != 0) return no_token;
    for (const std::uint64_t* slot = merges_ + pair.first_slot(header_->merge_slots); *slot != 0; ++slot) {
      if (*slot >> rank_bits == pair.key) return static_cast<Rank>(*slot & no_token);
    }
    return no_token;
  }

 private:
  const layout::Header* header_;
  const std::uint64_t* filter_;
  const std::uint64_t* merges_;
  const layout::TrieNode* trie_;
  const layout::Token* tokens_;
};

}  // namespace tokenweir::bpe
