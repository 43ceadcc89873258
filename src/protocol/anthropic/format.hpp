// Anthropic's Messages API.
#pragma once

#include "protocol/format.hpp"

namespace tokenweir::anthropic {

// As tokenweir::format_of_route, for /v1/messages and /v1/messages/count_tokens.
const Format* format_of_route(std::string_view path);

}  // namespace tokenweir::anthropic
