#include "protocol/json/pattern.hpp"

#include "protocol/json/text.hpp"

namespace tokenweir::json {
namespace {

constexpr std::size_t longest = 1024;

// Takes `fixed`, then a whole string, from the front of `text`. Returns the inside of the string.
std::optional<std::string_view> take_string_after(std::string_view fixed, std::string_view& text) {
  if (text.size() <= fixed.size() || !text.starts_with(fixed) || text[fixed.size()] != '"')
    return std::nullopt;
  const std::size_t end = end_of_string(text, fixed.size());
  if (end == text.size()) return std::nullopt;
  const std::string_view written = text.substr(fixed.size() + 1, end - fixed.size() - 2);
  text.remove_prefix(end);
  return written;
}

}  // namespace

void Pattern::learn(Value root, Value wanted, Value ignored) {
  if (root.source().size() > longest) return;
  const auto place_of = [start = root.span().begin](Value value) {
    return Span{value.span().begin - start, value.span().end - start};
  };
  text_ = root.source();
  wanted_ = place_of(wanted);
  ignored_.reset();
  if (ignored.is(Kind::string) && ignored.span().begin > wanted.span().end) ignored_ = place_of(ignored);
}

std::optional<std::string_view> Pattern::match(std::string_view text) const {
  if (text_.empty()) return std::nullopt;
  const auto wanted = take_string_after(Span{0, wanted_.begin}.of(text_), text);
  if (!wanted) return std::nullopt;
  if (ignored_ && !take_string_after(Span{wanted_.end, ignored_->begin}.of(text_), text)) return std::nullopt;
  return text == std::string_view{text_}.substr(ignored_.value_or(wanted_).end) ? wanted : std::nullopt;
}

}  // namespace tokenweir::json
