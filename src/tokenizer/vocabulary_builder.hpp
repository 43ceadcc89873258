// Lays out the block of memory that a Vocabulary reads. A pure function.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tokenizer/vocabulary.hpp"

namespace tokenweir::bpe {

struct MergeTable {
  std::vector<std::uint64_t> slots;
  std::vector<layout::Pilot> pilots;
};

// Takes distinct pairs in order of rank, and passes over those whose `left` is `no_token`. With fewer
// pairs for each pilot, the table is larger but quicker to build.
MergeTable index_merges(const std::vector<layout::Token>& tokens, std::size_t pairs_per_pilot);

// Takes each token's bytes, in order of rank. Counting relies on what this checks, throwing
// std::invalid_argument otherwise: the 256 single bytes come first, and each later token is distinct, has
// at most 255 bytes, and is what merging its own bytes gives, from two tokens of lower rank.
std::vector<std::byte> build_vocabulary(const std::vector<std::string>& tokens);

}  // namespace tokenweir::bpe
