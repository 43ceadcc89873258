#include "protocol/effort.hpp"

#include <array>

namespace tokenweir {
namespace {

struct Effort {
  std::string_view name;
  Tokens needs;  // The least max_reasoning_tokens that allows it.
};

// No ceiling is below "low", which is the lowest effort that every reasoning model takes.
constexpr auto efforts = std::to_array<Effort>({{"none", Tokens{0}},
                                                {"minimal", Tokens{0}},
                                                {"low", Tokens{0}},
                                                {"medium", Tokens{8192}},
                                                {"high", Tokens{24'576}}});
constexpr Tokens allows_any_effort{65'536};

}  // namespace

std::string_view lowered_effort(std::string_view asked, std::optional<Tokens> max_reasoning_tokens) {
  if (!max_reasoning_tokens || *max_reasoning_tokens >= allows_any_effort) return {};
  std::string_view ceiling;
  for (const Effort& effort : efforts) {
    if (effort.needs > *max_reasoning_tokens) break;
    if (effort.name == asked) return {};
    ceiling = effort.name;
  }
  return ceiling;
}

}  // namespace tokenweir
