#include "gateway/identity/identity.hpp"

#include <absl/strings/ascii.h>

#include "core/text.hpp"

namespace tokenweir {
namespace {

constexpr std::size_t longest_user = 256;

Refusal unauthorized(std::string message) {
  return {.code = ErrorCode::invalid_api_key, .message = std::move(message)};
}

}  // namespace

std::optional<std::string_view> bearer_token(const net::Headers& headers) {
  constexpr std::string_view scheme = "bearer ";
  if (headers.count("authorization") != 1) return std::nullopt;
  const std::string_view value = *headers.find("authorization");
  if (!net::equals_ignoring_case(value.substr(0, scheme.size()), scheme)) return std::nullopt;
  return net::trim_spaces(value.substr(scheme.size()));
}

std::variant<const Key*, Refusal> identify(const Policy& policy, const net::Headers& headers, Time now) {
  const auto bearer = bearer_token(headers);
  const auto named = headers.count("x-api-key") == 1 ? headers.find("x-api-key") : std::nullopt;
  if (!bearer && !named) {
    return unauthorized(
        R"(No API key was given. Send it once, as "Authorization: Bearer KEY" or "x-api-key: KEY".)");
  }
  const Key* key = bearer ? policy.find_key(sha256(*bearer)) : nullptr;
  if (key == nullptr && named) key = policy.find_key(sha256(*named));
  if (key == nullptr) return unauthorized("The API key is not valid.");
  if (key->expires && now >= *key->expires) {
    return unauthorized("The API key expired at " + time_text(*key->expires) + ".");
  }
  return key;
}

std::string user_before_body(const Key& key, const net::Headers& headers) {
  if (!key.user.empty() || key.tenant->user_header.empty()) return key.user;
  return printable(headers.find(absl::AsciiStrToLower(key.tenant->user_header)).value_or(""), longest_user);
}

}  // namespace tokenweir
