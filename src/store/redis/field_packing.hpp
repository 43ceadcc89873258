// Numbers and texts in one string, for the journal's entries and the usage sums. The form is stored. Pure.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/text.hpp"
#include "core/time.hpp"

namespace tokenweir::redis {

// A number is its digits and a space; a text is its length, as a number, and its bytes.
struct Packer {
  std::string& out;

  void put(std::int64_t number) const { out.append(std::to_string(number)).push_back(' '); }
  void put(Time time) const { put(time.time_since_epoch().count()); }
  void put(std::string_view text) const {
    put(std::ssize(text));
    out.append(text);
  }

  void operator()(const char* /*column*/, const auto& field) const { put(field); }
};

// Takes from the front of `rest`, which the texts view. Throws std::runtime_error on anything else.
struct Unpacker {
  std::string_view& rest;

  std::int64_t number() const {
    const std::size_t end = rest.find(' ');
    const auto number = parse_digits<std::int64_t>(rest.substr(0, end));
    if (!number || end == std::string_view::npos) fail();
    rest.remove_prefix(end + 1);
    return *number;
  }
  std::string_view text() const {
    const auto size = static_cast<std::size_t>(number());
    if (size > rest.size()) fail();
    const std::string_view text = rest.substr(0, size);
    rest.remove_prefix(size);
    return text;
  }
  Time time() const { return Time{Duration{number()}}; }

  void operator()(const char* /*column*/, std::int64_t& field) const { field = number(); }
  void operator()(const char* /*column*/, int& field) const { field = static_cast<int>(number()); }
  void operator()(const char* /*column*/, Time& field) const { field = time(); }
  void operator()(const char* /*column*/, std::string_view& field) const { field = text(); }

  [[noreturn]] static void fail() {
    throw std::runtime_error{"the store holds a value that tokenweir did not write"};
  }
};

}  // namespace tokenweir::redis
