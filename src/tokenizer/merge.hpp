// Counts the tokens that byte-pair merging leaves of one piece. A pure function.
#pragma once

#include <cstddef>
#include <string_view>

#include "tokenizer/vocabulary.hpp"

namespace tokenweir::bpe {

// Takes linear time, and a byte of memory for each token. Requires a piece that is not empty.
std::size_t count_merged(const Vocabulary& vocabulary, std::string_view piece);

}  // namespace tokenweir::bpe
