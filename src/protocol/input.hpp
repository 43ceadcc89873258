// The billable input of a request, as places in its body, and what it counts up to. In any wire format.
#pragma once

#include <string_view>

#include <absl/container/inlined_vector.h>

#include "protocol/format.hpp"
#include "protocol/json/document.hpp"

namespace tokenweir {

// What a chat template may do with a piece of input before the model reads it.
enum class Rendering : std::uint8_t {
  text,       // A string, copied.
  quoted,     // A string, perhaps written out as a JSON string again.
  arguments,  // A string of JSON, perhaps parsed and written out anew.
  structure,  // Any other JSON value, written out anew.
};

// Holds offsets only, so it can outlive the Document that it was filled from.
class Input {
 public:
  // These three add to what every prompt of the request has. A value that is not a string is a structure.
  void add(json::Value value, Rendering rendering = Rendering::text);
  void add_fixed(InputSize size);
  void add_margin(Tokens margin) { add_fixed({.upper = margin}); }

  // A request to which no prompt is added has one.
  void add_text_prompt(json::Value text);
  void add_token_prompt(Tokens ids);
  std::int64_t prompts() const { return std::max<std::int64_t>(1, std::ssize(prompts_)); }

  // Fills in `input`, `longest_prompt` and `prompts`.
  Ask measure(std::string_view body, const Counting& counting, Tokens stop_above) const;

 private:
  struct Piece {
    json::Span span;  // Without a string's quotes.
    Rendering rendering = Rendering::text;
    bool escaped = false;
  };
  struct Prompt {
    Piece text;
    Tokens ids;
  };
  class Counter;

  static Piece piece_of(json::Value value, Rendering rendering);

  absl::InlinedVector<Piece, 8> shared_;
  absl::InlinedVector<Prompt, 1> prompts_;
  InputSize fixed_;
};

}  // namespace tokenweir
