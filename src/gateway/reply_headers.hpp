// The headers that clients see, as whole lines. Pure.
#pragma once

#include <string>

#include "admission/ticket.hpp"
#include "net/headers.hpp"

namespace tokenweir {

inline constexpr std::string_view json_content_type = "content-type: application/json\r\n";

void append_rate_headers(std::string& out, const Rates& rates);
void append_anthropic_rate_headers(std::string& out, const Rates& rates, Time now);
// Tells an SDK whether to try again, and when.
void append_refusal_headers(std::string& out, const Refusal& refusal);
// The few of an upstream's headers that pass. Its rate limits are the operator's business, not a tenant's.
void append_upstream_headers(std::string& out, const net::Headers& upstream, bool forbids_retry = false);

}  // namespace tokenweir
