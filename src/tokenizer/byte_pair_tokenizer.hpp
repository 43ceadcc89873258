// A tokenizer made of a split pattern and a byte-pair vocabulary.
#pragma once

#include "tokenizer/split.hpp"
#include "tokenizer/tokenizer.hpp"
#include "tokenizer/vocabulary.hpp"

namespace tokenweir::bpe {

class PieceCache;

// Each thread that counts with it keeps a cache of 1 MiB until the thread ends.
class BytePairTokenizer final : public Tokenizer {
 public:
  BytePairTokenizer(Splitter split, Vocabulary vocabulary);

 private:
  Tokens count_up_to(std::string_view text, Tokens stop_above) const override;
  std::size_t count_uncached(std::string_view piece) const;
  PieceCache& this_threads_cache() const;

  Splitter split_;
  Vocabulary vocabulary_;
  std::size_t cache_index_;
};

}  // namespace tokenweir::bpe
