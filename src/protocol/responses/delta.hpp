// Reads the event that makes up nearly all of a stream, without a parser and without allocating. Pure.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tokenweir::responses {

// Views the event's data.
struct Delta {
  std::string_view type;
  std::string_view written;  // The inside of the `delta` string.
  std::optional<std::int64_t> sequence_number;
};

// Empty unless `data` is a `*.delta` event in which nothing is nested. Any other needs a parser.
std::optional<Delta> read_flat_delta(std::string_view data);

}  // namespace tokenweir::responses
