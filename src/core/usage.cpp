#include "core/usage.hpp"

namespace tokenweir {
namespace {

constexpr Wide million = 1'000'000;

}  // namespace

TokenUsage TokenUsage::consistent() const {
  TokenUsage usage = *this;
  usage.cache_write_1h = std::min(cache_write_1h, input);
  usage.cache_write = std::min(cache_write, input - usage.cache_write_1h);
  usage.cached_input = std::min(cached_input, input - usage.cache_write_1h - usage.cache_write);
  usage.reasoning = std::min(reasoning, output);
  return usage;
}

NanoUsd Prices::cost(const TokenUsage& usage) const {
  const TokenUsage used = usage.consistent();
  const Tokens plain = used.input - used.cached_input - used.cache_write - used.cache_write_1h;
  return {divide_up(Wide{plain.n} * input.n + Wide{used.cached_input.n} * cached_input.n +
                        Wide{used.cache_write.n} * cache_write.n +
                        Wide{used.cache_write_1h.n} * cache_write_1h.n + Wide{used.output.n} * output.n,
                    million)};
}

NanoUsd Prices::worst_cost(Tokens input_tokens, Tokens output_tokens) const {
  const NanoUsd dearest = std::max({input, cached_input, cache_write, cache_write_1h});
  return {divide_up(Wide{input_tokens.n} * dearest.n + Wide{output_tokens.n} * output.n, million)};
}

}  // namespace tokenweir
