#include "tokenizer/merge.hpp"
#include "tokenizer/merging.hpp"

namespace tokenweir::bpe {

void count_short_pieces(const Vocabulary& vocabulary, std::span<const std::string_view> pieces,
                        std::span<std::size_t> counts) {
  std::array<Merging, most_short_pieces> all;
  for (std::size_t index = 0; index < pieces.size(); ++index) all[index].start(vocabulary, pieces[index]);
  merge_in_turns(vocabulary, {all.data(), pieces.size()});
  for (std::size_t index = 0; index < pieces.size(); ++index) counts[index] = all[index].count();
}

}  // namespace tokenweir::bpe
