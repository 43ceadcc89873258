// Finds the tokens that a file lists apart from its model, such as <|im_start|>.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tokenweir::bpe {

struct AddedToken {
  std::string content;
  bool single_word = false;
  bool strips_left = false;
  bool strips_right = false;
};

// Immutable, so any thread may use it.
class AddedTokens {
 public:
  // This bounds the work for each byte of text.
  static constexpr std::size_t longest_content = 256;

  AddedTokens() = default;
  explicit AddedTokens(std::vector<AddedToken> tokens);  // No content may be empty.

  // Walks through one UTF-8 text, taking the leftmost and then the longest token.
  class Search {
   public:
    Search(const AddedTokens& tokens, std::string_view text) : tokens_{tokens}, text_{text} {}

    // The plain text before the next token, or nothing if no token is left.
    std::optional<std::string_view> next();
    std::string_view rest() const { return text_.substr(plain_start_); }

   private:
    const AddedTokens& tokens_;
    std::string_view text_;
    std::size_t at_ = 0;
    std::size_t plain_start_ = 0;
    std::size_t white_space_end_ = 0;
  };

 private:
  std::size_t next_candidate(std::string_view text, std::size_t at) const;
  const AddedToken* longest_at_start(std::string_view text) const;

  std::vector<AddedToken> tokens_;  // Sorted by content.
  std::array<bool, 256> first_bytes_{};
};

}  // namespace tokenweir::bpe
