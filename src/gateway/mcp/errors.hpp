// The gateway's errors on /mcp. Pure.
#pragma once

#include <string>

#include "core/refusal.hpp"

namespace tokenweir {

// For a request whose body has not been read.
std::string mcp_error_body(const Refusal& refusal);

}  // namespace tokenweir
