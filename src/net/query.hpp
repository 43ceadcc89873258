// Percent-encoded parts of a request's target. Pure.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tokenweir::net {

// Text that is not validly encoded is returned as it is.
std::string percent_decoded(std::string_view text);

// Encodes all but letters, digits and "-._~", so that the text can stand in a path or a query.
std::string percent_encoded(std::string_view text);

// The decoded names and values, in order; empty if the query is malformed.
std::optional<std::vector<std::pair<std::string, std::string>>> parse_query(std::string_view query);

}  // namespace tokenweir::net
