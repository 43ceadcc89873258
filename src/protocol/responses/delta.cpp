#include "protocol/responses/delta.hpp"

#include "core/text.hpp"
#include "protocol/json/text.hpp"

namespace tokenweir::responses {
namespace {

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_{text} {}

  bool at_end() const { return at_ == text_.size(); }

  // Takes the mark, and the one space that some writers put after it.
  bool take(char mark) {
    if (!is_at(mark)) return false;
    ++at_;
    if (is_at(' ')) ++at_;
    return true;
  }

  // The inside of the string that comes next, if one does and more follows it.
  std::optional<std::string_view> take_string() {
    if (!is_at('"')) return std::nullopt;
    const std::size_t start = at_ + 1;
    at_ = json::end_of_string(text_, at_);
    if (at_end()) return std::nullopt;
    return text_.substr(start, at_ - 1 - start);
  }

  // A count, null or an empty array, as written. Empty if none of them comes next.
  std::string_view take_word() {
    const std::size_t start = at_;
    while (!at_end() && text_[at_] >= '0' && text_[at_] <= '9') ++at_;
    if (at_ == start && text_.substr(at_).starts_with("[]")) at_ += 2;
    if (at_ == start && text_.substr(at_).starts_with("null")) at_ += 4;
    return text_.substr(start, at_ - start);
  }

 private:
  bool is_at(char mark) const { return !at_end() && text_[at_] == mark; }

  std::string_view text_;
  std::size_t at_ = 0;
};

}  // namespace

std::optional<Delta> read_flat_delta(std::string_view data) {
  Scanner scanner{data};
  if (!scanner.take('{')) return std::nullopt;
  Delta delta;
  do {
    const std::optional<std::string_view> name = scanner.take_string();
    if (!name || *name == "error" || !scanner.take(':')) return std::nullopt;
    if (const std::optional<std::string_view> text = scanner.take_string()) {
      if (*name == "type") delta.type = *text;
      if (*name == "delta") delta.written = *text;
      continue;
    }
    const std::string_view word = scanner.take_word();
    if (word.empty()) return std::nullopt;
    if (*name == "sequence_number") delta.sequence_number = parse_digits<std::int64_t>(word);
  } while (scanner.take(','));
  if (!scanner.take('}') || !scanner.at_end() || !delta.type.ends_with(".delta")) return std::nullopt;
  return delta;
}

}  // namespace tokenweir::responses
