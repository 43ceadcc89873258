// Reads UTF-8, and sorts characters into the kinds that split patterns tell apart. Pure functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "tokenizer/embedded.hpp"

namespace tokenweir::bpe {

// A set of kinds. Each character is of exactly one.
using Kinds = std::uint8_t;

namespace kind {
inline constexpr Kinds upper = 1;     // Lu, Lt
inline constexpr Kinds lower = 2;     // Ll
inline constexpr Kinds caseless = 4;  // Lm, Lo
inline constexpr Kinds mark = 8;      // M
inline constexpr Kinds number = 16;   // N
inline constexpr Kinds newline = 32;  // CR, LF
inline constexpr Kinds blank = 64;    // Other white space.
inline constexpr Kinds symbol = 128;  // Everything else.

inline constexpr Kinds letter = upper | lower | caseless;
inline constexpr Kinds white_space = newline | blank;
}  // namespace kind

inline constexpr char32_t code_point_count = 0x110000;

struct Character {
  Kinds kind = 0;
  std::uint8_t size = 0;
  bool well_formed = true;

  bool is(Kinds kinds) const { return (kind & kinds) != 0; }
};

// Of a well-formed character that starts with `lead`.
inline std::size_t utf8_size(char lead) {
  const auto byte = static_cast<std::uint8_t>(lead);
  return byte < 0x80 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

// Requires a first byte that is not ASCII. Ill-formed bytes are grouped as Unicode recommends for U+FFFD
// ("maximal subparts"), and are a symbol as it is.
inline Character first_wide_character(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  if (lead < 0xC2 || lead > 0xF4) return {kind::symbol, 1, false};
  const std::uint8_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and code points that are too large.
  unsigned least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (std::uint8_t read = 1; read < size; ++read) {
    const unsigned byte = read < text.size() ? static_cast<std::uint8_t>(text[read]) : 0;
    if (byte < least || byte > most) return {kind::symbol, read, false};
    code = code << 6 | (byte & 0x3F);
    least = 0x80;
    most = 0xBF;
  }
  return {tokenweir_character_kinds[code], size};
}

// At the end of the text, a character of no kind and no size.
inline Character character_at(std::string_view text, std::size_t at) {
  if (at >= text.size()) return {};
  const auto byte = static_cast<std::uint8_t>(text[at]);
  if (byte < 0x80) return {tokenweir_character_kinds[byte], 1};
  return first_wide_character({text.data() + at, text.size() - at});
}

// Requires UTF-8 and a character before `at`.
inline std::size_t previous_start(std::string_view text, std::size_t at) {
  while ((text[--at] & 0xC0) == 0x80) {
  }
  return at;
}

// Requires UTF-8 that is not empty.
inline char32_t first_code_point(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  if (lead < 0x80) return lead;
  const std::size_t size = utf8_size(text[0]);
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t at = 1; at < size; ++at) code = code << 6 | (text[at] & 0x3F);
  return code;
}

inline std::size_t run_end(std::string_view text, std::size_t at, Kinds kinds) {
  for (Character next; (next = character_at(text, at)).is(kinds);) at += next.size;
  return at;
}

inline std::string repaired(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; at < text.size();) {
    const Character next = character_at(text, at);
    out += next.well_formed ? text.substr(at, next.size) : "\xEF\xBF\xBD";
    at += next.size;
  }
  return out;
}

}  // namespace tokenweir::bpe
