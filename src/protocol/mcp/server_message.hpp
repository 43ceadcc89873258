// Reads what an MCP server sends, and takes out what its client may not see or be asked. Pure.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "protocol/mcp/envelope.hpp"

namespace tokenweir::mcp {

struct ServerMessage {
  enum class Kind {
    unreadable,
    response,
    notification,  // One that may pass.
    question,      // A request that may pass.
    ignored,       // Any other notification.
    forbidden,     // It asks the client for something that the gateway does not carry, such as sampling.
  };

  Kind kind = Kind::unreadable;
  Payload payload;         // For a notification or a question, `json` is the whole message.
  std::string next_round;  // Set if the call is not complete, and the client is to repeat it with answers.
  bool is_internal_error = false;
};

// `may_see` says of a tool's name whether it stays in a list.
ServerMessage read_server_message(std::string text, const std::function<bool(std::string_view)>& may_see);

}  // namespace tokenweir::mcp
