// The members of one JSON object, copied out so that they can be kept, changed and written again. A plain
// value, for operators' documents and not for a request's path. No Document may be open on the thread.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tokenweir::json {

class Object {
 public:
  struct Item {
    std::string source;  // JSON.
    std::string text;    // Empty unless it is a string.

    bool is_text() const { return source.starts_with('"'); }
    bool is_object() const { return source.starts_with('{'); }
    bool is_null() const { return source == "null"; }
  };

  // Empty unless it is one valid object that names nothing twice.
  static std::optional<Object> parse(std::string_view source);

  // What is absent reads as null, and what is of another kind as empty.
  const Item& operator[](std::string_view name) const;
  bool has(std::string_view name) const { return !(*this)[name].is_null(); }
  const std::string& text(std::string_view name) const { return (*this)[name].text; }
  Object object(std::string_view name) const;
  std::vector<Item> items(std::string_view name) const;

  // In the order of their names.
  auto begin() const { return members_.begin(); }
  auto end() const { return members_.end(); }
  std::size_t size() const { return members_.size(); }

  // `source` must be a whole JSON value.
  Object& set(std::string_view name, std::string source);
  // An empty text is written as null.
  Object& set_text(std::string_view name, std::string_view text);
  Item take(std::string_view name);
  // RFC 7396: objects merge, null removes, and anything else replaces.
  Object& merge(const Object& patch);

  std::string source() const;

 private:
  std::map<std::string, Item, std::less<>> members_;
};

// Each of `sources` must be a whole JSON value.
std::string array_of(const std::vector<std::string>& sources);
// Valid JSON, less the white space between its tokens.
std::string compact(std::string_view source);

}  // namespace tokenweir::json
