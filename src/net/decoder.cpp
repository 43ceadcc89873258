#include "net/decoder.hpp"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "net/headers.hpp"

namespace tokenweir::net {
namespace {

class ZlibDecoder final : public Decoder {
 public:
  ZlibDecoder() : ready_{inflateInit2(&stream_, gzip_or_zlib) == Z_OK} {}
  ZlibDecoder(const ZlibDecoder&) = delete;
  ZlibDecoder& operator=(const ZlibDecoder&) = delete;
  ~ZlibDecoder() override { inflateEnd(&stream_); }

  std::optional<std::string_view> decode(std::string_view& input, std::span<char> buffer) override {
    if (!ready_) return std::nullopt;
    whole_ = whole_ && input.empty();
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_.avail_out = static_cast<uInt>(buffer.size());
    const int result = ::inflate(&stream_, Z_SYNC_FLUSH);
    if (result == Z_STREAM_END) {
      // Another gzip member may follow.
      whole_ = true;
      inflateReset(&stream_);
    } else if (result != Z_OK && result != Z_BUF_ERROR) {
      return std::nullopt;
    }
    input.remove_prefix(input.size() - stream_.avail_in);
    return std::string_view{buffer.data(), buffer.size() - stream_.avail_out};
  }

  bool is_whole() const override { return whole_; }

 private:
  static constexpr int gzip_or_zlib = MAX_WBITS + 32;

  z_stream stream_{};
  bool ready_;
  bool whole_ = true;
};

class ZstdDecoder final : public Decoder {
 public:
  ZstdDecoder() {
    if (context_) ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, largest_window_bits);
  }

  std::optional<std::string_view> decode(std::string_view& input, std::span<char> buffer) override {
    if (whole_ && input.empty()) return std::string_view{};
    if (!context_ || (whole_ && !starts_frame(input.front()))) return std::nullopt;
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{buffer.data(), buffer.size(), 0};
    const std::size_t left = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(left) != 0) return std::nullopt;
    whole_ = left == 0;
    input.remove_prefix(from.pos);
    return std::string_view{buffer.data(), to.pos};
  }

  bool is_whole() const override { return whole_; }

 private:
  // The 8 MiB that RFC 9659 allows in HTTP.
  static constexpr int largest_window_bits = 23;

  // The library also reads formats from before its 1.0, and does not bound their windows.
  static bool starts_frame(unsigned char byte) {
    return byte == (ZSTD_MAGICNUMBER & 0xFF) || (byte & 0xF0) == (ZSTD_MAGIC_SKIPPABLE_START & 0xF0);
  }

  std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool whole_ = true;
};

}  // namespace

std::unique_ptr<Decoder> Decoder::for_coding(std::string_view content_encoding) {
  const std::string_view coding = trim_spaces(content_encoding);
  for (const std::string_view name : {"gzip", "x-gzip", "deflate"}) {
    if (equals_ignoring_case(coding, name)) return std::make_unique<ZlibDecoder>();
  }
  if (equals_ignoring_case(coding, "zstd")) return std::make_unique<ZstdDecoder>();
  return nullptr;
}

}  // namespace tokenweir::net
