#include "net/headers.hpp"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

namespace tokenweir::net {

bool equals_ignoring_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, absl::ascii_tolower, absl::ascii_tolower);
}

std::string_view trim_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

void Headers::add(std::string_view name, std::string_view value) {
  const std::size_t start = text_.size();
  spans_.push_back({static_cast<std::uint32_t>(start), static_cast<std::uint32_t>(name.size()),
                    static_cast<std::uint32_t>(value.size())});
  text_.append(name).append(value);
  std::ranges::transform(name, &text_[start], absl::ascii_tolower);
}

void Headers::clear() {
  text_.clear();
  spans_.clear();
}

Headers::Field Headers::operator[](std::size_t index) const {
  const Span& span = spans_[index];
  const char* name = &text_[span.start];
  return {{name, span.name_size}, {name + span.name_size, span.value_size}};
}

std::optional<std::string_view> Headers::find(std::string_view name) const {
  for (std::size_t index = 0; index < size(); ++index) {
    if (const Field field = (*this)[index]; field.name == name) return field.value;
  }
  return std::nullopt;
}

std::size_t Headers::count(std::string_view name) const {
  std::size_t found = 0;
  for (std::size_t index = 0; index < size(); ++index) found += (*this)[index].name == name ? 1 : 0;
  return found;
}

void append_header(std::string& out, std::string_view name, std::string_view value) {
  const std::size_t start = out.size() + name.size() + 2;
  out.append(name).append(": ").append(value).append("\r\n");
  std::replace_if(
      &out[start], &out[start + value.size()], [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; },
      ' ');
}

void append_header(std::string& out, std::string_view name, std::int64_t value) {
  const fmt::format_int digits{value};
  out.append(name).append(": ").append(digits.data(), digits.size()).append("\r\n");
}

}  // namespace tokenweir::net
