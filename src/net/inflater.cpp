#include "net/inflater.hpp"

#define ZLIB_CONST
#include <zlib.h>

namespace tokenweir::net {
namespace {

constexpr int gzip_or_zlib = MAX_WBITS + 32;

}  // namespace

Inflater::Inflater()
    : stream_{std::make_unique<z_stream>()}, ready_{inflateInit2(stream_.get(), gzip_or_zlib) == Z_OK} {}

Inflater::~Inflater() { inflateEnd(stream_.get()); }

std::optional<std::string_view> Inflater::inflate(std::string_view& input, std::span<char> buffer) {
  if (!ready_) return std::nullopt;
  whole_ = whole_ && input.empty();
  stream_->next_in = reinterpret_cast<const Bytef*>(input.data());
  stream_->avail_in = static_cast<uInt>(input.size());
  stream_->next_out = reinterpret_cast<Bytef*>(buffer.data());
  stream_->avail_out = static_cast<uInt>(buffer.size());
  const int result = ::inflate(stream_.get(), Z_SYNC_FLUSH);
  if (result == Z_STREAM_END) {
    // Another gzip member may follow.
    whole_ = true;
    inflateReset(stream_.get());
  } else if (result != Z_OK && result != Z_BUF_ERROR) {
    return std::nullopt;
  }
  input.remove_prefix(input.size() - stream_->avail_in);
  return std::string_view{buffer.data(), buffer.size() - stream_->avail_out};
}

}  // namespace tokenweir::net
