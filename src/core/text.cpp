#include "core/text.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>
#include <utf8proc.h>

namespace tokenweir {
namespace {

constexpr std::string_view replacement = "\xEF\xBF\xBD";

struct Character {
  utf8proc_int32_t code;
  std::string_view bytes;
};

Character take_character(std::string_view& text) {
  utf8proc_int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                     static_cast<utf8proc_ssize_t>(text.size()), &code);
  const Character character =
      size > 0 ? Character{code, text.substr(0, size)} : Character{0xFFFD, replacement};
  text.remove_prefix(size > 0 ? size : 1);
  return character;
}

bool is_control(utf8proc_int32_t code) { return code < 0x20 || (code >= 0x7F && code < 0xA0); }

bool stands_for_itself(char byte) { return byte >= 0x20 && byte < 0x7F && byte != '"' && byte != '\\'; }

}  // namespace

void append_json_string(std::string& out, std::string_view text) {
  out += '"';
  while (!text.empty()) {
    const std::size_t plain = std::ranges::find_if_not(text, stands_for_itself) - text.begin();
    out.append(text.substr(0, plain));
    text.remove_prefix(plain);
    if (text.empty()) break;
    const Character character = take_character(text);
    if (is_control(character.code)) {
      out += fmt::format("\\u{:04x}", character.code);
      continue;
    }
    if (character.code < 0x7F) out += '\\';
    out += character.bytes;
  }
  out += '"';
}

void append_number(std::string& out, std::uint64_t number, std::size_t width) {
  std::array<char, 20> digits;
  auto* first = digits.end();
  for (const auto* widest = digits.end() - width; number > 0 || first > widest; number /= 10) {
    *--first = static_cast<char>('0' + number % 10);
  }
  out.append(first, digits.end() - first);
}

std::string printable(std::string_view text, std::size_t max_bytes) {
  std::string out;
  while (!text.empty() && out.size() < max_bytes) {
    const Character character = take_character(text);
    out += is_control(character.code) ? replacement : character.bytes;
  }
  return text.empty() ? out : out + "...";
}

}  // namespace tokenweir
