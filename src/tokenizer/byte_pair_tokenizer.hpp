// A tokenizer made of a split pattern and a byte-pair vocabulary.
#pragma once

#include "tokenizer/split.hpp"
#include "tokenizer/tokenizer.hpp"
#include "tokenizer/vocabulary.hpp"

namespace tokenweir::bpe {

// Each thread that counts with it keeps about 1 MiB of caches until the thread ends.
class BytePairTokenizer final : public Tokenizer {
 public:
  BytePairTokenizer(Splitter split, Vocabulary vocabulary);

 private:
  class Counter;

  Tokens count_up_to(std::string_view text, Tokens stop_above) const override;
  Counter& this_threads_counter() const;

  Splitter split_;
  Vocabulary vocabulary_;
  std::size_t counter_index_;
};

}  // namespace tokenweir::bpe
