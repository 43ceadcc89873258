#include "admission/abuse/sketch.hpp"

#include <algorithm>

#include "admission/mix.hpp"

namespace tokenweir::abuse {
namespace {

constexpr std::size_t shortest_text = 48;
constexpr std::size_t shingle_bytes = 8;
// Samples of a long text are spread over it, so that a template around different documents is no copy.
constexpr std::size_t samples = 4;
constexpr std::size_t sample_bytes = 128;
constexpr int least_equal_minima = 10;
constexpr std::uint64_t lower_case = 0x2020202020202020;

}  // namespace

bool Sketch::resembles(const Sketch& other) const {
  int equal = 0;
  for (std::size_t bin = 0; bin < minima.size(); ++bin) equal += minima[bin] == other.minima[bin] ? 1 : 0;
  return equal >= least_equal_minima;
}

std::optional<Sketch> sketch_text(std::string_view text) {
  if (text.size() < shortest_text) return std::nullopt;
  std::array<std::uint64_t, 16> least{};
  least.fill(~std::uint64_t{0});
  std::uint64_t whole = text.size();
  const auto add = [&](std::string_view sample) {
    for (std::size_t at = 0; at + shingle_bytes <= sample.size(); ++at) {
      const std::uint64_t hash = (word_at(&sample[at]) | lower_case) * 0x9e3779b97f4a7c15;
      std::uint64_t& bin = least[hash >> 60];
      bin = std::min(bin, hash);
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
  std::ranges::transform(least, sketch.minima.begin(),
                         [](std::uint64_t hash) { return static_cast<std::uint8_t>(hash >> 40); });
  return sketch;
}

}  // namespace tokenweir::abuse
