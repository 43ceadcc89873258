#include "gateway/mcp/errors.hpp"

namespace tokenweir {

// UNBUILT
std::string mcp_error_body(const Refusal&) { return "{}"; }

}  // namespace tokenweir
