// A byte-pair model whose merges come in an order of their own, over bytes or over characters.
// Immutable, so any thread may use it.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "tokenizer/split.hpp"
#include "tokenizer/vocabulary_builder.hpp"

namespace tokenweir::bpe {

// As the file spells it.
struct ModelSource {
  std::vector<std::string_view> tokens;
  std::vector<std::pair<std::string_view, std::string_view>> merges;
  bool byte_level = false;  // Otherwise text is read as characters, and as bytes where those have no token.
  bool drops_unknown_bytes = false;
  bool ignore_merges = false;
};

// Every text that it takes is UTF-8.
class Model {
 public:
  explicit Model(const ModelSource& source);  // Throws an exception that says what is wrong.

  bool byte_level() const { return characters_.empty(); }

  // Whether the piece counts as one token without being merged.
  bool is_whole(std::string_view piece) const {
    return !whole_pieces_.empty() && whole_pieces_.contains(absl::string_view{piece.data(), piece.size()});
  }

  // Writes the tokens that merging starts from, at most one for each byte, and returns how many.
  std::size_t spell(std::string_view piece, std::span<Rank> tokens) const;

  // As a Splitter, for a model over characters: cuts between those that no merge joins.
  std::size_t split_at_seams(std::string_view text, PieceEnds& ends) const;

  // Takes O(n log n) time, and 28 bytes of memory for each byte.
  std::size_t count_long(std::string_view piece) const;

  // The answer is the merge's place in the file's order.
  MergeQuestion ask(Rank left, Rank right) const {
    return ask_table({left, right}, merges_.slots, merges_.pilots);
  }
  Rank made_by(Rank merge) const { return made_by_[merge]; }

 private:
  class Builder;

  static constexpr int join_bits = 20;
  static std::size_t join_index(char32_t left, char32_t right) {
    return ((left << 7) ^ right) % (1U << join_bits);
  }

  std::array<Rank, 256> bytes_{};  // `no_token` for a byte that is dropped.
  std::vector<Rank> characters_;   // By code point, up to the last that has a token.
  std::vector<bool> joins_;        // By `join_index`. A collision only loses a seam.
  MergeTable merges_;
  std::vector<Rank> made_by_;
  absl::flat_hash_set<std::string> whole_pieces_;
};

}  // namespace tokenweir::bpe
