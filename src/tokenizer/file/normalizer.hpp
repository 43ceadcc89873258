// Rewrites UTF-8 text before it is split. Pure functions, O(n log n) in the text.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace tokenweir::bpe {

struct UnicodeForm {
  bool composed = true;
  bool compatible = false;
};

struct Prepend {
  std::string text;
};

struct Replace {
  std::string from;  // Never empty.
  std::string to;
};

using Normalizer = std::variant<UnicodeForm, Prepend, Replace>;

// The result is `text` itself or is kept in `storage`.
std::string_view normalized(std::span<const Normalizer> normalizers, std::string_view text,
                            std::string& storage);

void append_replaced(std::string& out, std::string_view text, std::string_view from, std::string_view to);

}  // namespace tokenweir::bpe
