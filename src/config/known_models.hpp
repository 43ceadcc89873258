// What can be told from the name of one of OpenAI's or Anthropic's models. Pure, and allocates nothing.
#pragma once

#include <span>
#include <string_view>

#include "admission/terms.hpp"

namespace tokenweir::config {

struct KnownModel {
  std::string_view pattern;  // Of the name without its date.
  std::string_view tokenizer;
  bool reasoning = false;  // Whether it may think unseen without being asked to.
  ImageFormula images;

  bool is_claude() const { return pattern.starts_with("claude"); }
};

std::span<const KnownModel> known_models();
// An element of known_models(), or null.
const KnownModel* find_known_model(std::string_view name);

}  // namespace tokenweir::config
