// What the gateway does about each top-level field that it knows, whichever upstream gave it a meaning. Pure.
#pragma once

#include <span>
#include <string_view>

#include "protocol/fields.hpp"

namespace tokenweir::openai {

enum class Treatment {
  read,        // The request's reader looks it up by name.
  output_cap,  // One of the names of the output cap.
  input,       // Its content is counted.
  refused,     // Unless its value is harmless.
};

struct FieldRule {
  std::string_view name;
  Treatment treatment;
  std::string_view harm;                       // What a refused field does, as a predicate.
  bool (*is_harmless)(json::Value) = nullptr;  // Besides a value that is unset.
};

std::span<const FieldRule> field_rules();
// Null for a field that the gateway does not know.
const FieldRule* rule_for(std::string_view name);

// Null, false, zero or empty: what clients send for a feature that they don't use.
bool is_unset(json::Value value);

// Requires a rule whose treatment is `refused`.
Fault check_harmless(const FieldRule& rule, json::Value value);

}  // namespace tokenweir::openai
