// A byte-pair vocabulary, read in place from one block of memory. Immutable, so any thread may use it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tokenweir::bpe {

// Names a token, and orders merges: the lowest goes first. The first 256 are the single bytes.
using Rank = std::uint32_t;
inline constexpr int rank_bits = 21;
inline constexpr Rank no_token = (1U << rank_bits) - 1;
inline constexpr Rank first_merged_rank = 256;

// The block holds a Header, then the merge slots, the trie's nodes, the tokens and the pilots.
namespace layout {

struct Header {
  std::uint32_t merge_slots;
  std::uint32_t trie_nodes;
  std::uint32_t tokens;
  std::uint32_t pilots;
  std::uint64_t longest_token;
  std::array<Rank, 256> byte_tokens;
  std::array<std::array<Rank, 256>, 256> merged_bytes;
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
  Rank prefix : 24 = no_token;  // The longest other token that it starts with.
  std::uint32_t prefix_size : 8 = 0;
};

// Merges are in a perfect hash table of `key << rank_bits | merged`. Pairs fall into small groups, and each
// group has a pilot: a number that was found to send all its pairs to free slots.
using Pilot = std::uint16_t;
inline constexpr std::uint64_t free_slot = ~std::uint64_t{0};

struct Pair {
  Pair(Rank left, Rank right)
      : key{std::uint64_t{left} << rank_bits | right}, hash{key * 0x9E3779B97F4A7C15} {}

  std::size_t group(std::uint32_t pilots) const { return (hash >> 32) * pilots >> 32; }
  std::size_t slot(Pilot pilot, std::uint32_t slots) const {
    return ((hash ^ pilot) * 0xC2B2AE3D27D4EB4F >> 32) * slots >> 32;
  }

  std::uint64_t key;
  std::uint64_t hash;
};

}  // namespace layout

struct Match {
  Rank token = no_token;
  std::uint32_t size = 0;
};

// The longest token that a text starts with.
inline Match longest_match(const layout::TrieNode* trie, std::string_view text) {
  Match longest;
  std::uint32_t base = trie[0].base;
  for (std::uint32_t size = 0; size < text.size();) {
    const auto byte = static_cast<std::uint8_t>(text[size++]);
    const layout::TrieNode node = trie[base + byte];
    if (node.label != byte) break;
    if (node.token != no_token) longest = {node.token, size};
    base = node.base;
  }
  return longest;
}

struct MergeQuestion {
  std::uint64_t key;
  const std::uint64_t* slot;

  // The token that the pair merges into, or `no_token`. Another pair's slot leaves high bits set.
  Rank merged() const {
    return static_cast<Rank>(std::min<std::uint64_t>(*slot ^ key << rank_bits, no_token));
  }
};

inline MergeQuestion ask_table(layout::Pair pair, std::span<const std::uint64_t> slots,
                               std::span<const layout::Pilot> pilots) {
  const layout::Pilot pilot = pilots[pair.group(static_cast<std::uint32_t>(pilots.size()))];
  const std::uint64_t* slot = &slots[pair.slot(pilot, static_cast<std::uint32_t>(slots.size()))];
  __builtin_prefetch(slot);
  return {pair.key, slot};
}

class Vocabulary {
 public:
  // `block` comes from `build_vocabulary`, is aligned to 8 bytes and must outlive this.
  explicit Vocabulary(const std::byte* block)
      : header_{reinterpret_cast<const layout::Header*>(block)},
        merges_{reinterpret_cast<const std::uint64_t*>(header_ + 1)},
        trie_{reinterpret_cast<const layout::TrieNode*>(merges_ + header_->merge_slots)},
        tokens_{reinterpret_cast<const layout::Token*>(trie_ + header_->trie_nodes)},
        pilots_{reinterpret_cast<const layout::Pilot*>(tokens_ + header_->tokens)} {}

  std::size_t longest_token() const { return header_->longest_token; }
  const layout::Token& token(Rank rank) const { return tokens_[rank]; }
  Match longest_match(std::string_view text) const { return bpe::longest_match(trie_, text); }
  Match longest_prefix(Rank rank) const { return {tokens_[rank].prefix, tokens_[rank].prefix_size}; }

  Rank byte_token(char byte) const { return header_->byte_tokens[static_cast<std::uint8_t>(byte)]; }
  Rank merged_bytes(char left, char right) const {
    return header_->merged_bytes[static_cast<std::uint8_t>(left)][static_cast<std::uint8_t>(right)];
  }

  static Rank made_by(Rank merge) { return merge; }

  // Starts loading the answer, so that the caller can do other work meanwhile.
  MergeQuestion ask(Rank left, Rank right) const {
    return ask_table({left, right}, {merges_, header_->merge_slots}, {pilots_, header_->pilots});
  }

 private:
  const layout::Header* header_;
  const std::uint64_t* merges_;
  const layout::TrieNode* trie_;
  const layout::Token* tokens_;
  const layout::Pilot* pilots_;
};

}  // namespace tokenweir::bpe
