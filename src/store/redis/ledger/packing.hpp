// Numbers and text as Lua's `struct` reads them: little-endian doubles, and bytes after a 4-byte length.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "admission/calendar.hpp"
#include "core/units.hpp"

namespace tokenweir::redis {

static_assert(std::endian::native == std::endian::little);

// Doubles are exact up to here. As a time it stands for `never`.
inline constexpr std::int64_t exact_range = std::int64_t{1} << 53;

class LuaWriter {
 public:
  explicit LuaWriter(std::string& out) : out_{out} {}

  template <class... Values>
  void add(const Values&... values) {
    (put(values), ...);
  }

 private:
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void put(Number number) {
    append(static_cast<double>(number));
  }
  void put(Duration duration) { put(duration.count()); }
  void put(Time time) { put(std::min(time.time_since_epoch().count(), exact_range)); }
  void put(std::string_view text) {
    append(static_cast<std::uint32_t>(text.size()));
    out_ += text;
  }
  template <class Plain>
  void append(Plain value) {
    out_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  std::string& out_;
};

// Past the end it reads zeros and empty text.
class LuaReader {
 public:
  explicit LuaReader(std::string_view bytes) : rest_{bytes} {}

  bool at_end() const { return rest_.empty(); }
  double real() { return take<double>(); }
  std::int64_t whole() {
    constexpr auto most = static_cast<double>(largest_amount);
    const double number = real();
    return number > -most ? static_cast<std::int64_t>(std::min(number, most)) : -largest_amount;
  }
  Time time() {
    const std::int64_t microseconds = whole();
    return microseconds >= exact_range ? never : Time{Duration{microseconds}};
  }
  std::string_view text() { return skip(take<std::uint32_t>()); }
  std::string_view skip(std::size_t size) {
    const std::string_view skipped = rest_.substr(0, size);
    rest_.remove_prefix(skipped.size());
    return skipped;
  }

 private:
  template <class Plain>
  Plain take() {
    Plain value{};
    if (const std::string_view bytes = skip(sizeof value); bytes.size() == sizeof value) {
      std::memcpy(&value, bytes.data(), bytes.size());
    }
    return value;
  }

  std::string_view rest_;
};

}  // namespace tokenweir::redis
