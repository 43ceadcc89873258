// Copies a text with some of its ranges replaced, so that all else keeps its bytes.
#pragma once

#include <string>
#include <string_view>

#include "protocol/json/document.hpp"

namespace tokenweir::json {

// Both strings must outlive it.
class Splicer {
 public:
  Splicer(std::string_view text, std::string& out) : text_{text}, out_{out} {}

  // Leaves out `span`, which must lie after those before it. Append its replacement to the result.
  std::string& replace(Span span) {
    out_ += Span{copied_, span.begin}.of(text_);
    copied_ = span.end;
    return out_;
  }
  void finish() { out_ += text_.substr(copied_); }

 private:
  std::string_view text_;
  std::string& out_;
  std::uint32_t copied_ = 0;
};

}  // namespace tokenweir::json
