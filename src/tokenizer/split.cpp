#include "tokenizer/split.hpp"

#include <bit>
#include <cstring>
#include <string>

#include "tokenizer/ascii_window.hpp"
#include "tokenizer/characters.hpp"

// Each `..._end` function says where its match ends if it starts at `at`, and returns `at` for no match.
namespace tokenweir::bpe {
namespace {

constexpr Kinds punctuation = kind::symbol | kind::mark;

// (?i:'s|'t|'re|'ve|'m|'ll|'d)
std::size_t contraction_end(std::string_view text, std::size_t at) {
  if (at + 1 >= text.size() || text[at] != '\'') return at;
  const int first = text[at + 1] | 0x20;
  if (first == 's' || first == 't' || first == 'm' || first == 'd') return at + 2;
  const int second = at + 2 < text.size() ? text[at + 2] | 0x20 : 0;
  if ((first == 'r' || first == 'v') && second == 'e') return at + 3;
  if (first == 'l' && second == 'l') return at + 3;
  constexpr std::string_view long_s = "\xC5\xBF";  // U+017F, whose case folds to s.
  return text.substr(at + 1).starts_with(long_s) ? at + 3 : at;
}

// 's|'t|'re|'ve|'m|'ll|'d
std::size_t lower_contraction_end(std::string_view text, std::size_t at) {
  const std::size_t end = contraction_end(text, at);
  const auto lower = [](char byte) { return byte >= 'a' && byte <= 'z'; };
  return end != at && lower(text[at + 1]) && lower(text[end - 1]) ? end : at;
}

// \p{N}{1,most_digits}
template <int most_digits>
std::size_t number_end(std::string_view text, std::size_t at) {
  for (int digits = 0; digits < most_digits; ++digits) {
    const Character next = character_at(text, at);
    if (!next.is(kind::number)) break;
    at += next.size;
  }
  return at;
}

// ` ?[^\s\p{L}\p{N}]+[\r\n]*`, where slashes may count among the line ends.
std::size_t punctuation_end(std::string_view text, std::size_t at, bool trailing_slashes) {
  const std::size_t start = text[at] == ' ' ? at + 1 : at;
  std::size_t end = run_end(text, start, punctuation);
  if (end == start) return at;
  const auto trails = [&](char byte) {
    return byte == '\r' || byte == '\n' || (trailing_slashes && byte == '/');
  };
  while (end < text.size() && trails(text[end])) ++end;
  return end;
}

// `\s*[\r\n]|\s+(?!\S)|\s`, after `\s+$` if white space that ends the text stays whole.
std::size_t white_space_end(std::string_view text, std::size_t at, bool whole_at_end) {
  std::size_t end = at;
  std::size_t last_start = at;
  std::size_t line_end = at;
  for (Character next; (next = character_at(text, end)).is(kind::white_space);) {
    last_start = end;
    end += next.size;
    if (next.is(kind::newline)) line_end = end;
  }
  if (end == text.size() && (whole_at_end || line_end == at)) return end;
  if (line_end != at) return line_end;
  return last_start != at ? last_start : end;
}

// `U*L+|U+L*`, where caseless letters and marks belong to both U, the upper case, and L, the lower.
std::size_t cased_word_end(std::string_view text, std::size_t at) {
  constexpr Kinds either = kind::caseless | kind::mark;
  std::size_t end = at;
  std::size_t either_end = at;
  Character next;
  while ((next = character_at(text, end)).is(kind::upper | either)) {
    end += next.size;
    if (next.is(either)) either_end = end;
  }
  if (next.is(kind::lower)) return run_end(text, end + next.size, kind::lower | either);
  return either_end != at ? either_end : end;
}

std::size_t gpt2_piece_end(std::string_view text, std::size_t at) {
  if (const std::size_t end = lower_contraction_end(text, at); end != at) return end;
  const std::size_t start = text[at] == ' ' ? at + 1 : at;
  const Character first = character_at(text, start);
  for (const Kinds kinds : {kind::letter, kind::number, punctuation}) {
    if (first.is(kinds)) return run_end(text, start + first.size, kinds);
  }
  const std::size_t end = run_end(text, at, kind::white_space);
  return end == text.size() || previous_start(text, end) == at ? end : previous_start(text, end);
}

template <int most_digits, bool whole_at_end>
std::size_t cl100k_piece_end(std::string_view text, std::size_t at) {
  if (const std::size_t end = contraction_end(text, at); end != at) return end;
  const Character first = character_at(text, at);
  if (first.is(kind::number)) return number_end<most_digits>(text, at);
  const std::size_t word = first.is(kind::blank | punctuation) ? at + first.size : at;
  if (const std::size_t end = run_end(text, word, kind::letter); end != word) return end;
  if (const std::size_t end = punctuation_end(text, at, /*trailing_slashes=*/false); end != at) return end;
  return white_space_end(text, at, whole_at_end);
}

template <int most_digits, bool contractions>
std::size_t o200k_piece_end(std::string_view text, std::size_t at) {
  const Character first = character_at(text, at);
  if (first.is(kind::number)) return number_end<most_digits>(text, at);
  const std::size_t word = first.is(kind::blank | kind::symbol) ? at + first.size : at;
  if (const std::size_t end = cased_word_end(text, word); end != word)
    return contractions ? contraction_end(text, end) : end;
  if (const std::size_t end = punctuation_end(text, at, /*trailing_slashes=*/true); end != at) return end;
  return white_space_end(text, at, /*whole_at_end=*/false);
}

// The functions from here on find the same pieces a window at a time. Each window begins where a piece does.

// Where pieces start, leaving aside contractions and changes of case. `trailers` are the bytes that
// punctuation keeps from a line end on.
template <int most_digits>
[[gnu::always_inline]] inline Places common_starts(const AsciiWindow& window, Places trailers) {
  const Places first_trailers = window.newline & after(window.symbol);
  const Places trailing = (((trailers + first_trailers) ^ trailers) & trailers) | first_trailers;
  const Places newline = window.newline & ~trailing;
  const Places white_space = newline | window.blank;

  Places ends_line = 0;
  for (Places more = newline; (more = window.blank & before(more)) != 0;) ends_line |= more;
  const Places indents = window.blank & after(newline) & ~ends_line;
  const Places spaces = run_starts(white_space) | indents | (window.blank & ~before(white_space));

  const Places symbols = run_starts(window.symbol & ~trailing) & ~after(window.space);
  const Places words = run_starts(window.upper | window.lower) & ~after(window.blank | symbols);

  if constexpr (most_digits == 1) return spaces | symbols | words | window.digit;
  const Places fourth_digits =
      window.digit & after(window.digit) & after(window.digit, 2) & after(window.digit, 3);
  Places numbers = 0;
  for (Places more = run_starts(window.digit); more != 0; more = after(more, 3) & fourth_digits)
    numbers |= more;
  return spaces | symbols | words | numbers;
}

// Drops the starts that depend on what follows the window: those in white space that runs to its edge.
Places certain(const AsciiWindow& window, Places starts) {
  const Places solid = window.upper | window.lower | window.digit | window.symbol;
  return solid == 0 ? 0 : starts & (~Places{0} >> std::countl_zero(solid));
}

[[gnu::always_inline]] inline Places gpt2_starts(const AsciiWindow& window, std::string_view text) {
  const Places white_space = window.newline | window.blank;
  const Places runs =
      run_starts(window.upper | window.lower) | run_starts(window.digit) | run_starts(window.symbol);
  Places starts =
      (runs & ~after(window.space)) | run_starts(white_space) | (white_space & ~before(white_space));
  for (Places left = window.apostrophe & starts; left != 0; left &= left - 1) {
    const int at = std::countr_zero(left);
    const auto size = static_cast<int>(lower_contraction_end(text, at) - at);
    if (size != 0) starts = (starts & ~after(Places{1} << at)) | after(Places{1} << at, size);
  }
  return certain(window, starts);
}

template <int most_digits>
[[gnu::always_inline]] inline Places cl100k_starts(const AsciiWindow& window, std::string_view text) {
  Places starts = common_starts<most_digits>(window, window.newline);
  for (Places left = window.apostrophe & starts; left != 0; left &= left - 1) {
    const int at = std::countr_zero(left);
    starts |= after(Places{1} << at, static_cast<int>(contraction_end(text, at) - at));
  }
  return certain(window, starts);
}

template <int most_digits, bool contractions>
[[gnu::always_inline]] inline Places o200k_starts(const AsciiWindow& window, std::string_view text) {
  Places starts = common_starts<most_digits>(window, window.newline | window.slash) |
                  (window.upper & after(window.lower));
  if constexpr (!contractions) return certain(window, starts);
  for (Places left = window.apostrophe & after(window.upper | window.lower); left != 0; left &= left - 1) {
    const int at = std::countr_zero(left);
    const Places first = Places{1} << at;
    const Places next = after(first, static_cast<int>(contraction_end(text, at) - at));
    starts = (starts & ~(next - first)) | next;
    left &= ~next | first;  // A word takes only one contraction.
  }
  return certain(window, starts);
}

// Text in other scripts would only waste the work of a window.
bool suits_window(std::string_view text) {
  if (text.size() < AsciiWindow::size) return false;
  std::uint32_t first_bytes = 0;
  std::memcpy(&first_bytes, text.data(), sizeof first_bytes);
  return (first_bytes & 0x80808080) == 0;
}

template <auto piece_end, auto piece_starts>
std::size_t split(std::string_view text, PieceEnds& ends) {
  return with_instructions([&]<Instructions instructions>() __attribute__((always_inline)) {
    std::size_t count = 0;
    for (std::size_t at = 0; at < text.size() && count + AsciiWindow::size <= ends.size();
         at = ends[count - 1]) {
      const std::string_view rest = text.substr(at);
      Places later_starts =
          suits_window(rest) ? piece_starts(AsciiWindow::of<instructions>(rest), rest) & ~Places{1} : 0;
      if (later_starts == 0) ends[count++] = piece_end(text, at);
      for (; later_starts != 0; later_starts &= later_starts - 1)
        ends[count++] = at + std::countr_zero(later_starts);
    }
    return count;
  });
}

}  // namespace

std::size_t split_cl100k(std::string_view text, PieceEnds& ends) {
  return split<cl100k_piece_end<3, true>, cl100k_starts<3>>(text, ends);
}

std::size_t split_o200k(std::string_view text, PieceEnds& ends) {
  return split<o200k_piece_end<3, true>, o200k_starts<3, true>>(text, ends);
}

std::size_t split_gpt2(std::string_view text, PieceEnds& ends) {
  return split<gpt2_piece_end, gpt2_starts>(text, ends);
}

Splitter splitter_for(std::string_view pattern) {
  const std::string contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const auto cased_words = [&](const std::string& ending) {
    return lead + upper + "*" + lower + "+" + ending + "|" + lead + upper + "+" + lower + "*" + ending;
  };
  const auto rest = [](const std::string& digits, const std::string& slash) {
    return R"(|\p{N})" + digits + R"(| ?[^\s\p{L}\p{N}]+[\r\n)" + slash + R"(]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  };
  const std::string words = contraction + "|" + lead + R"(\p{L}+)";
  if (pattern == words + rest("{1,3}", ""))
    return split<cl100k_piece_end<3, false>, cl100k_starts<3>>;                                     // Llama 3
  if (pattern == words + rest("", "")) return split<cl100k_piece_end<1, false>, cl100k_starts<1>>;  // Qwen
  if (pattern == cased_words(contraction + "?") + rest("{1,3}", "/")) return split_o200k;
  if (pattern == cased_words("") + rest("", "/"))
    return split<o200k_piece_end<1, false>, o200k_starts<1, false>>;  // Tekken
  if (pattern == R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)")
    return split_gpt2;
  return nullptr;
}

}  // namespace tokenweir::bpe
