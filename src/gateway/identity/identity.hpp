// The identity step: who a request is from, by its headers alone. Pure.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "config/policy.hpp"
#include "net/headers.hpp"

namespace tokenweir {

// What follows "Bearer " in the Authorization header, if there is exactly one.
std::optional<std::string_view> bearer_token(const net::Headers& headers);

// The key may be a bearer token or in x-api-key. Where a client sends both, one that is valid will do.
std::variant<const Key*, Refusal> identify(const Policy& policy, const net::Headers& headers, Time now);

// The key's user, else the one in its tenant's `user_header`; empty if neither names one.
std::string user_before_body(const Key& key, const net::Headers& headers);

}  // namespace tokenweir
