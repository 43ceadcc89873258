// Counts the tokens in text.
#pragma once

#include <string_view>

#include "core/units.hpp"

namespace tokenweir {

// Any thread may count at any time; scratch space and caches are per thread, and bounded.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  // Special-token text counts as plain text, and bytes that are not UTF-8 as U+FFFD. Takes O(n log n) at
  // worst. Once the count is known to pass `stop_above` it may stop, returning some number above that.
  Tokens count(std::string_view text, Tokens stop_above = Tokens{largest_amount}) const {
    return count_up_to(text, stop_above);
  }

 private:
  virtual Tokens count_up_to(std::string_view text, Tokens stop_above) const = 0;
};

// "o200k_base" or "cl100k_base"; null for any other name. It lives as long as the process.
const Tokenizer* built_in_tokenizer(std::string_view name);

}  // namespace tokenweir
