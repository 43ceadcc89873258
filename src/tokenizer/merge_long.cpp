// A row of tokens is what merging gives exactly when merging keeps each two neighbours apart (van Antwerpen
// and Neubeck, the `bpe` crate). So no merge is carried out: the row is searched for from the left, longest
// token first, stepping back at a dead end. Each prefix of the piece has only one such row, so the search
// reaches no position twice.
#include <algorithm>

#include <absl/container/inlined_vector.h>

#include "tokenizer/merge.hpp"

namespace tokenweir::bpe {
namespace {

// Undoes the merges that made the two tokens, latest first, looking for a moment at which the parts that met
// at the seam would have merged instead. Between equal ranks, the merge on the left goes first.
bool stay_apart(const Vocabulary& vocabulary, Rank left, Rank right) {
  Rank next_merge = no_token;
  while (vocabulary.ask(left, right).merged() >= next_merge) {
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

Match LongPieceCounter::longest_follower(Rank last, Match candidate) {
  if (last == no_token || candidate.token == no_token) return candidate;
  const layout::Pair pair{last, candidate.token};
  Answer& answer = answers_[pair.group(std::tuple_size_v<decltype(answers_)>)];
  if (answer.question != pair.key) {
    while (candidate.token != no_token && !stay_apart(vocabulary_, last, candidate.token)) {
      candidate = vocabulary_.longest_prefix(candidate.token);
    }
    answer = {pair.key, candidate};
  }
  return answer.follower;
}

std::size_t LongPieceCounter::count(std::string_view piece) {
  absl::InlinedVector<std::uint8_t, 256> sizes;  // Of the row so far, which ends with `last` at `at`.
  std::size_t at = 0;
  Rank last = no_token;
  Match candidate = vocabulary_.longest_match(piece);
  while (true) {
    if (const Match next = longest_follower(last, candidate); next.token != no_token) {
      at += next.size;
      if (at == piece.size()) return sizes.size() + 1;
      sizes.push_back(static_cast<std::uint8_t>(next.size));
      last = next.token;
      candidate = vocabulary_.longest_match(piece.substr(at));
    } else {
      candidate = vocabulary_.longest_prefix(last);
      at -= sizes.back();
      sizes.pop_back();
      last = sizes.empty() ? no_token
                           : vocabulary_.longest_match(piece.substr(at - sizes.back(), sizes.back())).token;
    }
  }
}

}  // namespace tokenweir::bpe
