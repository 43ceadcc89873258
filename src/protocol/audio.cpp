#include "protocol/audio.hpp"

#include "protocol/base64_reader.hpp"

namespace tokenweir {
namespace {

struct BytesPerSecond {
  std::int64_t likely = 0;
  std::int64_t least = 0;
};

constexpr BytesPerSecond mp3{128'000 / 8, 8000 / 8};

// Starts after "RIF". The rate is worked out as decoders do it, whatever the header claims it to be.
BytesPerSecond read_wav(Base64Reader& file) {
  constexpr std::int64_t integer_samples = 1;
  constexpr std::int64_t float_samples = 3;
  file.skip(5);
  if (file.text(4) != "WAVE") return {};
  std::optional<std::int64_t> rate;
  while (!file.failed()) {
    const std::string type = file.text(4);
    std::int64_t left = file.little_endian(4);
    if (type == "data") return {rate.value_or(0), rate.value_or(0)};
    if (type == "fmt ") {
      const std::int64_t encoding = file.little_endian(2);
      if (rate || (encoding != integer_samples && encoding != float_samples)) break;
      const std::int64_t channels = file.little_endian(2);
      const std::int64_t frames = file.little_endian(4);
      file.skip(4);
      const std::int64_t frame_bytes = file.little_endian(2);
      rate = frames * std::min(frame_bytes, channels * (file.little_endian(2) / 8));
      left -= 16;
    }
    file.skip(left + left % 2);
  }
  return {};
}

}  // namespace

std::optional<InputSize> audio_tokens(std::string_view written_base64) {
  constexpr std::int64_t likely_per_second = 10;
  constexpr std::int64_t most_per_second = 50;
  constexpr std::int64_t padding_seconds = 30;  // Some encoders fill up their last window with silence.

  Base64Reader file{written_base64};
  const std::string start = file.text(3);
  const bool is_layer_three_frame = start[0] == '\xFF' && (start[1] & 0xE6) == 0xE2;
  BytesPerSecond rate;
  if (start == "ID3" || is_layer_three_frame) rate = mp3;
  if (start == "RIF") rate = read_wav(file);
  if (file.failed() || rate.least == 0) return std::nullopt;
  const Wide bytes = Wide{std::ssize(written_base64)} * 3 / 4;
  return InputSize{Tokens{divide_up(bytes * likely_per_second, rate.likely)},
                   Tokens{divide_up(bytes, rate.least) + padding_seconds} * most_per_second};
}

}  // namespace tokenweir
