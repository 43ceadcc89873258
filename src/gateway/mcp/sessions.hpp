// Binds each session that a server opens to the tenant that asked for it. The store keeps the bindings.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gateway/mcp/visit.hpp"

namespace tokenweir::mcp {

// Each runs later on the visit's loop, with nothing if all is well.
using SessionStep = absl::AnyInvocable<void(std::optional<Refusal>)>;

bool is_session_id(std::string_view id);

// All four are about the visit's `session`. Another tenant's is refused as one that has ended.
void bind_session(Visit& visit, SessionStep next);
void check_session(Visit& visit, SessionStep next);
void forget_session(Visit& visit);
// The id itself is kept out of records.
std::string task_of_session(const Visit& visit);

Refusal no_such_session();

}  // namespace tokenweir::mcp
