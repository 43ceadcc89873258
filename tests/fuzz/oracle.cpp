#include "fuzz/oracle.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <boost/json/parse.hpp>

#include "fuzz/targets.hpp"
#include "protocol/json/document.hpp"

namespace tokenweir::fuzz {
namespace {

// Boost refuses two things that the grammar allows: lone surrogates and huge exponents. This replaces them,
// and counts the members that are written, since Boost keeps only the last of a name.
class Mender {
 public:
  explicit Mender(std::string_view text) : rest_{text} {
    while (!rest_.empty()) in_string_ ? step_in_string() : step_outside();
  }

  std::string mended;
  std::size_t written = 0;
  std::size_t written_in_root = 0;

 private:
  void copy(std::size_t bytes) {
    mended += rest_.substr(0, bytes);
    rest_.remove_prefix(std::min(bytes, rest_.size()));
  }

  bool has_escape_at(std::size_t at, unsigned least, unsigned most) const {
    if (rest_.size() < at + 6 || !rest_.substr(at).starts_with("\\u")) return false;
    unsigned unit = 0;
    std::from_chars(rest_.data() + at + 2, rest_.data() + at + 6, unit, 16);
    return unit >= least && unit <= most;
  }

  void step_in_string() {
    if (rest_.front() == '"') in_string_ = false;
    if (has_escape_at(0, 0xD800, 0xDBFF) && has_escape_at(6, 0xDC00, 0xDFFF)) return copy(12);
    if (!has_escape_at(0, 0xD800, 0xDFFF)) return copy(rest_.front() == '\\' ? 2 : 1);
    mended += "\\ufffd";
    rest_.remove_prefix(6);
  }

  void step_outside() {
    const char byte = rest_.front();
    copy(1);
    in_string_ = byte == '"';
    if (byte == '{' || byte == '[') ++depth_;
    if (byte == '}' || byte == ']') --depth_;
    if (byte == ':') ++written;
    if (byte == ':' && depth_ == 1) ++written_in_root;
    if (byte == 'e' || byte == 'E') shorten_exponent();
  }

  void shorten_exponent() {
    constexpr unsigned largest = 300;
    if (rest_.starts_with('+') || rest_.starts_with('-')) copy(1);
    unsigned exponent = largest;
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), exponent).ptr;
    if (end != rest_.data()) mended += std::to_string(std::min(exponent, largest));
    rest_.remove_prefix(end - rest_.data());
  }

  std::string_view rest_;
  bool in_string_ = false;
  int depth_ = 0;
};

std::size_t count_members(const Json& value) {
  std::size_t count = members(value).size();
  for (const auto& inner : members(value)) count += count_members(inner.value());
  for (const Json& inner : elements(value)) count += count_members(inner);
  return count;
}

const Json no_value;

}  // namespace

std::optional<Reading> read_object(std::string_view text) {
  const Mender mender{text};
  boost::system::error_code error;
  Reading reading{boost::json::parse(mender.mended, error, {}, {.max_depth = json::max_depth})};
  if (error || !reading.root.is_object()) return std::nullopt;
  reading.hidden = mender.written - count_members(reading.root);
  reading.hidden_in_root = mender.written_in_root - members(reading.root).size();
  return reading;
}

Reading written_object(std::string_view text) {
  std::optional<Reading> reading = read_object(text);
  require(reading.has_value(), "what we write is a JSON object");
  return std::move(*reading);
}

const Json& member(const Json& object, std::string_view name) {
  const Json* found = members(object).if_contains(name);
  return found != nullptr ? *found : no_value;
}

const Json& member_in_any_case(const Json& object, std::string_view name) {
  const Json* found = &no_value;
  for (const auto& each : members(object)) {
    if (case_folded(each.key()) == case_folded(name)) found = &each.value();
  }
  return *found;
}

const boost::json::object& members(const Json& object) {
  static const boost::json::object none;
  return object.is_object() ? object.get_object() : none;
}

const boost::json::array& elements(const Json& array) {
  static const boost::json::array none;
  return array.is_array() ? array.get_array() : none;
}

std::string_view string_in(const Json& value) {
  return value.is_string() ? std::string_view{value.get_string()} : "";
}

std::optional<double> number_in(const Json& value) {
  return value.is_number() ? std::optional{value.to_number<double>()} : std::nullopt;
}

std::string case_folded(std::string_view name) {
  std::string lower{name};
  absl::AsciiStrToLower(&lower);
  if (!std::ranges::all_of(lower, absl::ascii_isascii))
    absl::StrReplaceAll({{"\u017F", "s"}, {"\u212A", "k"}}, &lower);
  return lower;
}

bool has_names_alike(const Json& object) {
  std::set<std::string> names;
  for (const auto& each : members(object)) names.insert(case_folded(each.key()));
  return names.size() < members(object).size();
}

}  // namespace tokenweir::fuzz
