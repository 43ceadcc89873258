#include "probe/fit.hpp"

#include <algorithm>
#include <cmath>

namespace tokenweir::probe {
namespace {

double computed_input(const TokenUsage& usage) {
  return static_cast<double>((usage.input - usage.cached_input).n);
}

double output_of(const TokenUsage& usage) { return static_cast<double>(usage.output.n); }

// The median slope from each short sample to each long one (Theil-Sen), in the time that `known` leaves
// unexplained.
std::optional<double> slope(std::span<const Sample> shorts, std::span<const Sample> longs,
                            double (*size_of)(const TokenUsage&), const Pace& known) {
  constexpr double least_step = 4;
  const auto unexplained = [&](const Sample& sample) {
    return seconds_in(sample.time) - known.seconds_for(sample.usage);
  };
  double largest = 0;
  for (const Sample& sample : longs) largest = std::max(largest, size_of(sample.usage));
  std::vector<double> slopes;
  for (const Sample& to : longs) {
    // A short step magnifies noise.
    if (size_of(to.usage) < largest / 4) continue;
    for (const Sample& from : shorts) {
      const double step = size_of(to.usage) - size_of(from.usage);
      if (step >= least_step) slopes.push_back((unexplained(to) - unexplained(from)) / step);
    }
  }
  constexpr std::size_t fewest = 4;
  if (slopes.size() < fewest) return std::nullopt;
  const double median = quantile(slopes, 0.5);
  const bool is_clear = median > 0 && quantile(slopes, 0.25) > median / 2;
  return is_clear ? std::optional{median} : std::nullopt;
}

}  // namespace

double quantile(std::vector<double> values, double share) {
  const auto rank = static_cast<std::ptrdiff_t>(std::ceil(share * static_cast<double>(values.size())));
  const auto chosen = values.begin() + (rank - 1);
  std::nth_element(values.begin(), chosen, values.end());
  return *chosen;
}

double Pace::seconds_for(const TokenUsage& usage) const {
  return fixed + per_input_token.value_or(0) * computed_input(usage) +
         per_output_token.value_or(0) * output_of(usage);
}

Pace fit_pace(const PaceSamples& samples) {
  Pace pace;
  pace.per_output_token = slope(samples.short_both, samples.long_output, output_of, pace);
  pace.per_input_token = slope(samples.short_both, samples.long_input, computed_input, pace);
  std::vector<double> rests;
  rests.reserve(samples.short_both.size());
  for (const Sample& sample : samples.short_both) {
    rests.push_back(seconds_in(sample.time) - pace.seconds_for(sample.usage));
  }
  pace.fixed = quantile(std::move(rests), 0.5);
  return pace;
}

}  // namespace tokenweir::probe
