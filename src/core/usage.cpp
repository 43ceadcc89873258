#include "core/usage.hpp"

namespace tokenweir {
namespace {

constexpr Wide million = 1'000'000;

}  // namespace

TokenUsage TokenUsage::consistent() const {
  TokenUsage usage = *this;
  Tokens left = input;
  for (Tokens* part : {&usage.audio_input, &usage.cache_write_1h, &usage.cache_write, &usage.cached_input}) {
    *part = std::min(*part, left);
    left -= *part;
  }
  usage.audio_output = std::min(audio_output, output);
  usage.reasoning = std::min(reasoning, output - usage.audio_output);
  return usage;
}

NanoUsd Prices::cost(const TokenUsage& usage) const {
  const TokenUsage used = usage.consistent();
  const auto at = [](Tokens tokens, NanoUsd price) { return Wide{tokens.n} * price.n; };
  const Tokens plain_input =
      used.input - used.cached_input - used.cache_write - used.cache_write_1h - used.audio_input;
  return {divide_up(at(plain_input, input) + at(used.cached_input, cached_input) +
                        at(used.cache_write, cache_write) + at(used.cache_write_1h, cache_write_1h) +
                        at(used.audio_input, audio_input.value_or(input)) +
                        at(used.output - used.reasoning - used.audio_output, output) +
                        at(used.reasoning, reasoning.value_or(output)) +
                        at(used.audio_output, audio_output.value_or(output)),
                    million)};
}

Prices Prices::dearest(const OptionalClasses& classes) const {
  const auto if_asked = [](bool asked, std::optional<NanoUsd> price) {
    return asked ? price.value_or(NanoUsd{}) : NanoUsd{};
  };
  const NanoUsd in =
      std::max({input, cached_input, cache_write, if_asked(classes.long_cache_write, cache_write_1h),
                if_asked(classes.audio_input, audio_input)});
  const NanoUsd out =
      std::max({output, reasoning.value_or(output), if_asked(classes.audio_output, audio_output)});
  return {.input = in, .output = out, .cached_input = in, .cache_write = in, .cache_write_1h = in};
}

NanoUsd Prices::worst_cost(Tokens input_tokens, Tokens output_tokens) const {
  return dearest().cost({.input = input_tokens, .output = output_tokens});
}

}  // namespace tokenweir
