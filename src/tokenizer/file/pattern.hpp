// Something to search UTF-8 text for, which is never empty. Immutable, so any thread may use it.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace tokenweir::bpe {

struct Found {
  std::size_t start = 0;
  std::size_t end = 0;
};

// The first match from `at` on; both ends are the text's if there is none. Nothing if the search was given
// up.
using Pattern = std::function<std::optional<Found>(std::string_view text, std::size_t at)>;

Pattern literal_pattern(std::string literal);

// \p{N}{1,most}
Pattern digits_pattern(std::size_t most);

// Takes Oniguruma's syntax. Throws std::runtime_error for what PCRE2 can't compile or would read otherwise.
Pattern regex_pattern(std::string_view regex);

}  // namespace tokenweir::bpe
