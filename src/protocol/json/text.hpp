// Work on JSON text that needs no parser. Pure functions, each in linear time.
#pragma once

#include <string>
#include <string_view>

namespace tokenweir::json {

constexpr bool is_space(char byte) { return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'; }

bool has_valid_escapes(std::string_view written);

// Appends what the inside of a string stands for. A lone surrogate or a bad escape becomes U+FFFD.
void append_unescaped(std::string& out, std::string_view written);

// The text with each byte that is not UTF-8 replaced by U+FFFD.
std::string with_valid_utf8(std::string_view text);

// The offset just past the string that opens at `quote`, or the text's size if it never closes.
std::size_t end_of_string(std::string_view text, std::size_t quote);

// The value of an object's own member, as written, if that value is an object or an array; else empty.
// Searches from the end, uses no memory, and checks nothing of what it passes over.
std::string_view find_container(std::string_view object, std::string_view name);
// Likewise for a value that is a string: what lies between its quotes.
std::string_view find_string(std::string_view object, std::string_view name);

}  // namespace tokenweir::json
