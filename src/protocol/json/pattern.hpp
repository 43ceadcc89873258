// Recognises a JSON text that differs from an earlier one only inside two strings, without parsing it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "protocol/json/document.hpp"

namespace tokenweir::json {

// Keeps its own copy, of at most a kilobyte. One thread at a time.
class Pattern {
 public:
  // `wanted` is a string inside `root`. `ignored` may vary too, if it is a string that comes later.
  void learn(Value root, Value wanted, Value ignored);
  // What `text` has between the quotes of the wanted string, if all else is as it was.
  std::optional<std::string_view> match(std::string_view text) const;

 private:
  std::string text_;
  Span wanted_;
  std::optional<Span> ignored_;
};

}  // namespace tokenweir::json
