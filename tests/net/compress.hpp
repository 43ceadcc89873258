// Compressed bodies for tests.
#pragma once

#include <string>

#include <zlib.h>
#include <zstd.h>

namespace tokenweir::net {

inline std::string gzip(std::string text) {
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string bytes(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_out = static_cast<uInt>(bytes.size());
  deflate(&stream, Z_FINISH);
  bytes.resize(stream.total_out);
  deflateEnd(&stream);
  return bytes;
}

inline std::string zstd(std::string_view text) {
  std::string bytes(ZSTD_compressBound(text.size()), '\0');
  bytes.resize(ZSTD_compress(bytes.data(), bytes.size(), text.data(), text.size(), 1));
  return bytes;
}

// Each block is four bytes, and stands for 128 KiB.
inline std::string zstd_of_spaces(int blocks, int window_bits) {
  std::string bytes{"\x28\xB5\x2F\xFD\0", 5};
  bytes += static_cast<char>((window_bits - 10) << 3);
  for (; blocks > 0; --blocks) bytes.append({blocks == 1 ? '\3' : '\2', '\0', '\x10', ' '});
  return bytes;
}

}  // namespace tokenweir::net
