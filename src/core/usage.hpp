// Tokens by class, and what they cost. Plain values.
#pragma once

#include "core/units.hpp"

namespace tokenweir {

// `input` and `output` are totals; every other count is a part of one of them.
struct TokenUsage {
  Tokens input;
  Tokens output;
  Tokens cached_input;
  Tokens cache_write;     // At the provider's default lifetime.
  Tokens cache_write_1h;  // Not counted in `cache_write`.
  Tokens reasoning;

  bool operator==(const TokenUsage&) const = default;
  // Lowers any part that claims to be larger than its total, the cheapest class first.
  TokenUsage consistent() const;
};

// Each price is for a million tokens. A class with no price of its own is given `input`'s.
struct Prices {
  NanoUsd input;
  NanoUsd output;
  NanoUsd cached_input;
  NanoUsd cache_write;
  NanoUsd cache_write_1h;

  bool operator==(const Prices&) const = default;
  // Rounds up, so that many tiny requests never add up to nothing.
  NanoUsd cost(const TokenUsage& usage) const;
  // The most that so many tokens can cost, whichever classes they turn out to be in.
  NanoUsd worst_cost(Tokens input_tokens, Tokens output_tokens) const;
};

}  // namespace tokenweir
