#include "tokenizer/tokenizer.hpp"

#include "tokenizer/byte_pair_tokenizer.hpp"
#include "tokenizer/embedded.hpp"

namespace tokenweir {

const Tokenizer* built_in_tokenizer(std::string_view name) {
  // Never destroyed, since other threads may still be counting while the process exits.
  if (name == "o200k_base") {
    static const auto* const o200k = new bpe::BytePairTokenizer{
        bpe::split_o200k, bpe::Vocabulary{tokenweir_o200k_base}, tokenweir_o200k_base_whole};
    return o200k;
  }
  if (name == "cl100k_base") {
    static const auto* const cl100k = new bpe::BytePairTokenizer{
        bpe::split_cl100k, bpe::Vocabulary{tokenweir_cl100k_base}, tokenweir_cl100k_base_whole};
    return cl100k;
  }
  return nullptr;
}

}  // namespace tokenweir
