// HTTP header fields, read and written.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tokenweir::net {

bool equals_ignoring_case(std::string_view left, std::string_view right);
std::string_view trim_spaces(std::string_view text);

// The fields of a message that was received. Views stay valid until it is changed.
class Headers {
 public:
  struct Field {
    std::string_view name;  // In lower case.
    std::string_view value;
  };

  void add(std::string_view name, std::string_view value);
  void clear();

  std::size_t size() const { return spans_.size(); }
  Field operator[](std::size_t index) const;
  // Both take a name in lower case. `find` gives the first value.
  std::optional<std::string_view> find(std::string_view name) const;
  std::size_t count(std::string_view name) const;

 private:
  struct Span {
    std::uint32_t start;
    std::uint32_t name_size;
    std::uint32_t value_size;
  };

  std::string text_;
  std::vector<Span> spans_;
};

// Appends "name: value\r\n". A control character in the value becomes a space, so it can't end the field.
void append_header(std::string& out, std::string_view name, std::string_view value);
void append_header(std::string& out, std::string_view name, std::int64_t value);

}  // namespace tokenweir::net
