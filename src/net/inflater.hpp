// Undoes gzip or deflate for one body, a piece at a time. No I/O.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

struct z_stream_s;

namespace tokenweir::net {

class Inflater {
 public:
  Inflater();
  ~Inflater();

  // Takes from `input` and fills some of `buffer`, giving that part; empty if the data is corrupt. There may
  // be more to come while input is left or the buffer came back full.
  std::optional<std::string_view> inflate(std::string_view& input, std::span<char> buffer);
  // False in the middle of compressed data.
  bool is_whole() const { return whole_; }

 private:
  std::unique_ptr<z_stream_s> stream_;
  bool ready_;
  bool whole_ = true;
};

}  // namespace tokenweir::net
