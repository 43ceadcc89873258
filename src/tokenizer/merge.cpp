// A row of tokens is what merging gives exactly when merging keeps each two neighbours apart (van Antwerpen
// and Neubeck, the `bpe` crate). So no merge is carried out: the row is searched for from the left, longest
// token first, stepping back at a dead end. Each prefix of the piece has only one such row, so the search
// reaches no position twice.
#include "tokenizer/merge.hpp"

#include <algorithm>

#include <absl/container/inlined_vector.h>

namespace tokenweir::bpe {
namespace {

// Undoes the merges that made the two tokens, latest first, looking for a moment at which the parts that met
// at the seam would have merged instead. Between equal ranks, the merge on the left goes first.
bool stay_apart(const Vocabulary& vocabulary, Rank left, Rank right) {
  Rank next_merge = no_token;
  while (vocabulary.merged(left, right) >= next_merge) {
    if (std::max(left, right) < first_merged_rank) return true;
    if (left > right) {
      next_merge = left;
      left = vocabulary.token(left).right;
    } else {
      next_merge = right + 1;
      right = vocabulary.token(right).left;
    }
  }
  return false;
}

}  // namespace

std::size_t count_merged(const Vocabulary& vocabulary, std::string_view piece) {
  absl::InlinedVector<std::uint8_t, 256> sizes;  // Of the row so far, which ends with `last` at `at`.
  std::size_t at = 0;
  Rank last = no_token;
  Rank candidate = vocabulary.longest_match(piece);
  while (true) {
    if (candidate == no_token) {
      candidate = vocabulary.token(last).longest_prefix;
      at -= sizes.back();
      sizes.pop_back();
      last =
          sizes.empty() ? no_token : vocabulary.longest_match(piece.substr(at - sizes.back(), sizes.back()));
    } else if (last == no_token || stay_apart(vocabulary, last, candidate)) {
      const std::uint8_t size = vocabulary.token(candidate).size;
      at += size;
      if (at == piece.size()) return sizes.size() + 1;
      sizes.push_back(size);
      last = candidate;
      candidate = vocabulary.longest_match(piece.substr(at));
    } else {
      candidate = vocabulary.token(candidate).longest_prefix;
    }
  }
}

}  // namespace tokenweir::bpe
