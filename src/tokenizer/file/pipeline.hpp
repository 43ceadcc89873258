// What a tokenizer.json describes: text goes through added tokens, normalizers, pre-tokenizers and the model.
// Immutable once parsed, so any thread may use it.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "tokenizer/file/added_tokens.hpp"
#include "tokenizer/file/model.hpp"
#include "tokenizer/file/normalizer.hpp"
#include "tokenizer/file/pattern.hpp"
#include "tokenizer/split.hpp"
#include "tokenizer/tokenizer.hpp"

namespace tokenweir::bpe {

// Cuts text around the matches of a pattern.
struct SplitStep {
  enum class Matches { isolated, removed, contiguous, merged_with_previous, merged_with_next };

  Pattern pattern;
  Matches matches = Matches::isolated;
  bool invert = false;
};

// Writes `mark` for each space, and puts one before text that starts without.
struct MarkStep {
  enum class Prefix { never, first, always };

  std::string mark;
  Prefix prefix = Prefix::always;
};

using PreTokenizer = std::variant<Splitter, SplitStep, MarkStep>;

struct Pipeline {
  AddedTokens raw_tokens;
  std::vector<Normalizer> normalizers;
  AddedTokens normalized_tokens;
  std::vector<PreTokenizer> pre_tokenizers;
  Model model;
};

// Throws an exception that names the part that is malformed or unsupported.
Pipeline parse_pipeline(const std::string& json);

std::shared_ptr<const Tokenizer> make_tokenizer(Pipeline pipeline);

}  // namespace tokenweir::bpe
