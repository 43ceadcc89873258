#include "admission/abuse/sketch.hpp"

#include <bit>
#include <limits>

#include "admission/mix.hpp"

namespace tokenweir::abuse {
namespace {

constexpr std::size_t shortest_text = 48;
constexpr std::size_t shingle_bytes = 8;
// Samples of a long text are spread over it, so that a template around different documents is no copy.
constexpr std::size_t samples = 4;
constexpr std::size_t sample_bytes = 128;
constexpr std::uint64_t lower_case = 0x2020202020202020;

// Half of the permutations, which the compiler keeps in one register.
using Lanes [[gnu::vector_size(16)]] = std::uint16_t;
using SignedLanes [[gnu::vector_size(16)]] = std::int16_t;
constexpr Lanes first_factors{0x9e37, 0x7f4b, 0xd6e9, 0x6659, 0xc2b3, 0x27d5, 0x85eb, 0x1657};
constexpr Lanes second_factors{0xbf59, 0x476d, 0x1ce5, 0x94d1, 0x49bb, 0x1331, 0xa077, 0xe703};

SignedLanes lowered(SignedLanes least, Lanes hashes) {
  const auto offered = std::bit_cast<SignedLanes>(hashes);
  return offered < least ? offered : least;
}

}  // namespace

std::optional<Sketch> sketch_text(std::string_view text) {
  if (text.size() < shortest_text) return std::nullopt;
  SignedLanes first = SignedLanes{} + std::numeric_limits<std::int16_t>::max();
  SignedLanes second = first;
  std::uint64_t whole = text.size();
  const auto add = [&](std::string_view sample) {
    for (std::size_t at = 0; at + shingle_bytes <= sample.size(); ++at) {
      const auto hash =
          static_cast<std::uint16_t>(((word_at(&sample[at]) | lower_case) * 0x9e3779b97f4a7c15) >> 48);
      first = lowered(first, first_factors * hash);
      second = lowered(second, second_factors * hash);
    }
    whole = mix(whole, sample);
  };
  if (text.size() <= samples * sample_bytes) {
    add(text);
  } else {
    for (std::size_t sample = 0; sample < samples; ++sample)
      add(text.substr((text.size() - sample_bytes) * sample / (samples - 1), sample_bytes));
  }
  Sketch sketch{.whole = static_cast<std::uint32_t>(whole)};
  for (std::size_t lane = 0; lane < 8; ++lane) {
    sketch.minima[lane] = static_cast<std::uint8_t>(first[lane]);
    sketch.minima[lane + 8] = static_cast<std::uint8_t>(second[lane]);
  }
  return sketch;
}

}  // namespace tokenweir::abuse
