// Reads a request in Anthropic's format.
#pragma once

#include "protocol/format.hpp"

namespace tokenweir::anthropic {

enum class Route { messages, count_tokens };

// As Format::read_request.
std::variant<std::unique_ptr<ParsedRequest>, Refusal> read_request(Route route, std::string& body);

}  // namespace tokenweir::anthropic
