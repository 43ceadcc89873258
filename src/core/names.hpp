// Converts between an enumeration and a table of its names, listed in the same order.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

namespace tokenweir {

template <class Enum, std::size_t size>
constexpr std::string_view name_in(const std::array<std::string_view, size>& names, Enum value) {
  return names.at(static_cast<std::size_t>(value));
}

template <class Enum, std::size_t size>
constexpr std::optional<Enum> named_in(const std::array<std::string_view, size>& names,
                                       std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace tokenweir
