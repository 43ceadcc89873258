// The bound step: from what a request asks for to the most that it can cost. Pure.
#pragma once

#include <optional>
#include <variant>

#include "admission/limit.hpp"
#include "core/refusal.hpp"

namespace tokenweir {

// What the gateway knows of a model.
struct ModelTerms {
  Prices prices;
  Weights weights;
  std::optional<Tokens> context_window;
  std::optional<Tokens> max_output_tokens;
  bool exact_tokenizer = false;
  bool reasoning = false;              // It may generate output that we don't see.
  std::int64_t max_output_rate = 300;  // Tokens a second, for each sequence.
};

// What one caller may ask for in one request.
struct RequestRules {
  std::optional<Tokens> max_input_tokens;
  Tokens max_output_tokens{32768};
  std::int64_t max_choices = 8;
};

struct InputSize {
  Tokens best;   // What limits on size, rate and KV use.
  Tokens upper;  // What money holds: the upstream never bills more.

  bool operator==(const InputSize&) const = default;
};

// What a request asks for, in any wire format.
struct Ask {
  InputSize input;           // Of all its prompts together.
  InputSize longest_prompt;  // Equal to `input` unless there are several.
  std::int64_t prompts = 1;
  std::int64_t choices = 1;          // Generated for each prompt; 0 if the route generates nothing.
  std::optional<Tokens> output_cap;  // The client's, for each sequence.
};

struct Bound {
  InputSize input;
  Tokens output_cap;  // To send upstream, for each sequence; 0 if there are none.
  std::int64_t sequences = 0;
  NanoUsd money;

  Tokens output_ceiling() const { return output_cap * sequences; }
};

// The most input that one request of `prompts` prompts may have. Counting can stop above it.
Tokens input_limit(const ModelTerms& model, const RequestRules& rules, std::int64_t prompts = 1);

// `claims` matter only where the client named no cap: ours is then lowered to fit each.
std::variant<Bound, Refusal> bound_request(const Ask& ask, const ModelTerms& model, const RequestRules& rules,
                                           const Claims& claims);

}  // namespace tokenweir
