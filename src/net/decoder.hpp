// Undoes the content coding of one body, a piece at a time. No I/O.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace tokenweir::net {

// It keeps at most 8 MiB of history. A few bytes can decode to gigabytes, so the caller bounds what comes
// out.
class Decoder {
 public:
  // For gzip, x-gzip, deflate or zstd, in any case. Null for anything else, such as identity or a list.
  static std::unique_ptr<Decoder> for_coding(std::string_view content_encoding);

  virtual ~Decoder() = default;

  // Takes from `input` and fills some of `buffer`, giving that part; empty if the data is corrupt. There may
  // be more to come while input is left or the buffer came back full.
  virtual std::optional<std::string_view> decode(std::string_view& input, std::span<char> buffer) = 0;
  // False in the middle of compressed data.
  virtual bool is_whole() const = 0;
};

}  // namespace tokenweir::net
