// Turns max_reasoning_tokens into a ceiling on effort, for providers that take no budget in tokens. Pure.
#pragma once

#include <optional>
#include <string_view>

#include "core/units.hpp"

namespace tokenweir {

// The effort to send in place of `asked`, as static text; empty if `asked` may stay. For a request that
// names none, pass the provider's default. A name that we don't know is above every ceiling.
std::string_view lowered_effort(std::string_view asked, std::optional<Tokens> max_reasoning_tokens);

}  // namespace tokenweir
