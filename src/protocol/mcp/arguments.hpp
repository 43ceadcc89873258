// A tool call's arguments in one spelling, so that they can be compared and shown to a person. Pure.
#pragma once

#include <string>

#include "core/secret.hpp"
#include "protocol/json/document.hpp"

namespace tokenweir::mcp {

inline constexpr Bytes most_shown = kibibytes(64);

struct Arguments {
  // JSON with no spaces, members in order of name, numbers as written, and invisible characters escaped.
  // Empty if that is longer than `most_shown`.
  std::string text;
  Digest digest{};
  // A server might read them otherwise than a person does: a name is given twice, say.
  bool ambiguous = false;
};

// Arguments that are left out are the same as none.
Arguments spell_arguments(json::Value arguments);

}  // namespace tokenweir::mcp
