// OpenAI's Responses API.
#pragma once

#include "protocol/format.hpp"

namespace tokenweir {

// For POST /v1/responses. Its `read_answer` also reads the polls of a background response.
const Format& responses_format();

}  // namespace tokenweir
