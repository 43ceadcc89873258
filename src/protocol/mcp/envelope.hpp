// The JSON-RPC messages that the gateway writes to MCP clients and servers. Pure.
#pragma once

#include <string>
#include <string_view>

#include "core/refusal.hpp"

namespace tokenweir::mcp {

enum class RpcCode {
  parse_error = -32700,
  invalid_request = -32600,
  method_not_found = -32601,
  invalid_params = -32602,
  internal_error = -32603,
  header_mismatch = -32020,
  unsupported_version = -32022,
};

// A fault for which the protocol has a code of its own.
struct Rejection {
  int status = 400;
  RpcCode code = RpcCode::invalid_request;
  std::string message;
  std::string data;  // A JSON value, or empty.
};

// What is known of a call that has no result to give. The names are public.
enum class Effect { not_run, unknown, ran };

// A response less its envelope, so that it can be given to another request. Its JSON is on one line.
struct Payload {
  bool is_error = false;
  std::string json;  // The value of "error" or of "result".
};

Payload protocol_error(const Rejection& rejection);
// Its code is the refusal's HTTP status, which lies outside the range that the protocol keeps for itself.
Payload protocol_error(const Refusal& refusal);
// A result with `isError`, which a client shows to its model.
Payload tool_error(const Refusal& refusal, Effect effect);

// `id` is as the request wrote it, or empty if that is not known.
std::string response(std::string_view id, const Payload& payload);
std::string cancellation(std::string_view id);

}  // namespace tokenweir::mcp
