#include "protocol/anthropic/error.hpp"

#include "core/json_object.hpp"
#include "protocol/openai/error.hpp"

namespace tokenweir::anthropic {
namespace {

std::string_view type_of(ErrorCode code) {
  if (code == ErrorCode::insufficient_quota) return "billing_error";
  if (code == ErrorCode::server_is_overloaded) return "overloaded_error";
  switch (const int status = status_of(code)) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 504:
      return "timeout_error";
    default:
      return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

// Clients match this phrasing, and read its numbers, to know how far to compact their history.
std::string message_of(const Refusal& refusal) {
  if (!refusal.excess) return refusal.message;
  return fmt::format("prompt is too long: {} tokens > {} maximum", refusal.excess->input.n,
                     refusal.excess->limit.n);
}

}  // namespace

std::string error_body(const Refusal& refusal) {
  std::string out = R"({"type":"error","error":)";
  JsonObject error{out};
  error.text("type", type_of(refusal.code))
      .text("message", message_of(refusal))
      .text("code", name_of(refusal.code))
      .text_if_any("param", refusal.param);
  if (refusal.limit) error.raw("limit", openai::limit_object(*refusal.limit));
  error.close();
  return out + '}';
}

}  // namespace tokenweir::anthropic
