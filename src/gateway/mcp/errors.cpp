#include "gateway/mcp/errors.hpp"

#include "protocol/mcp/envelope.hpp"

namespace tokenweir {

std::string mcp_error_body(const Refusal& refusal) { return mcp::response("", mcp::protocol_error(refusal)); }

}  // namespace tokenweir
