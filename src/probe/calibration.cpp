#include "probe/calibration.hpp"

#include <algorithm>
#include <random>

#include <fmt/core.h>

#include "probe/budget.hpp"

namespace tokenweir::probe {
namespace {

constexpr int rounds = 6;
constexpr Tokens short_cap{4};
constexpr std::int64_t short_words = 6;
// A long trial grows until it takes this much more than a short one, so a slow engine gets small trials.
constexpr Duration clear_difference = 1s;
constexpr std::int64_t growth = 4;

// Each is one token in the usual vocabularies.
constexpr auto words = std::to_array<std::string_view>(
    {"air", "arm", "art", "bag", "bar", "bed", "box", "boy", "bus", "car", "cat", "cup", "day", "dog",
     "ear", "end", "eye", "gas", "hat", "ice", "job", "key", "law", "leg", "man", "map", "net", "oil",
     "pen", "red", "row", "run", "sea", "set", "sky", "son", "sun", "tax", "tea", "top", "war", "way"});
constexpr std::int64_t bytes_per_word = 4;

class Calibrator {
 public:
  Calibrator(const Terms& terms, Sender send, const Progress& progress)
      : terms_{terms}, budget_{terms.budget, std::move(send)}, progress_{progress}, random_{terms.seed} {}

  Calibration run() && {
    // The first request pays for connecting and for loading the model, so it is not timed.
    std::vector<Sample> warm_up;
    if (send_alone(trial(short_words, short_cap), warm_up)) measure_pace();
    if (result_.fastest_output) find_knee();
    result_.used = budget_.used();
    result_.requests = budget_.requests();
    return std::move(result_);
  }

 private:
  // The random words come first, so that no prefix cache knows the prompt.
  Trial trial(std::int64_t word_count, Tokens cap) {
    std::string prompt;
    for (std::int64_t index = 0; index < word_count; ++index) {
      prompt.append(words.at(random_() % words.size())) += ' ';
    }
    return {prompt + "- now count from 1 to 999.", cap};
  }

  // What the context window leaves beside a short trial.
  Tokens room() {
    const Tokens short_trial = budget_.most_input(trial(short_words, short_cap)) + short_cap;
    return std::max(terms_.context_window.value_or(Tokens{4096}) - short_trial, short_cap);
  }

  void fail(const Sample& sample) {
    result_.stop = Stop::error;
    result_.fault = sample.fault;
  }

  void report(const std::string& line) const {
    progress_(fmt::format("{} ({} of {} tokens used)", line, (budget_.used().input + budget_.used().output).n,
                          terms_.budget.n));
  }

  bool send_alone(const Trial& lone, std::vector<Sample>& into) {
    const auto samples = budget_.spend({&lone, 1});
    if (!samples) return false;
    const Sample& sample = samples->front();
    if (sample.ending != Sample::Ending::answered) {
      fail(sample);
      return false;
    }
    report(fmt::format("alone: {} in, {} out, {}", sample.usage.input.n, sample.usage.output.n,
                       duration_text(sample.time)));
    into.push_back(sample);
    return true;
  }

  // The three sorts of trial take turns, so that a drift in the engine's speed touches all alike. Long
  // outputs get at most a fifth of the budget, and long inputs about a quarter.
  void measure_pace() {
    const Tokens most_cap = std::min({Tokens{terms_.budget.n / 5 / rounds}, Tokens{256}, room()});
    const Tokens most_input = std::min({Tokens{terms_.budget.n / 4 / rounds}, Tokens{8192}, room()});
    Tokens cap = std::min(Tokens{32}, most_cap);
    std::int64_t word_count = std::min({std::int64_t{128}, most_input.n, room().n / bytes_per_word});
    PaceSamples samples;
    for (int round = 0; round < rounds; ++round) {
      if (!send_alone(trial(short_words, short_cap), samples.short_both) ||
          !send_alone(trial(short_words, cap), samples.long_output) ||
          !send_alone(trial(short_words + word_count, short_cap), samples.long_input)) {
        break;
      }
      const Sample& base = samples.short_both.back();
      if (samples.long_output.back().time - base.time < clear_difference) {
        cap = std::min(cap * growth, most_cap);
      }
      if (const Sample& sample = samples.long_input.back(); sample.time - base.time < clear_difference) {
        // Words differ in their tokens, so a tenth is kept spare.
        const std::int64_t tokens = std::max((sample.usage.input - base.usage.input).n, word_count);
        const std::int64_t fitting = most_input.n * word_count / std::max<std::int64_t>(tokens, 1) * 9 / 10;
        word_count = std::clamp(fitting, word_count, word_count * growth);
      }
    }
    if (result_.stop == Stop::error || samples.short_both.empty()) return;
    result_.pace = fit_pace(samples);
    if (result_.pace->per_output_token) {
      note_fastest(samples.long_output);
    } else if (samples.long_input.size() == rounds) {
      fail({.fault = "output could not be timed: answers were too short, or longer ones took no longer"});
    }
  }

  void note_fastest(const std::vector<Sample>& samples) {
    double fastest = 1 / *result_.pace->per_output_token;
    for (const Sample& sample : samples) {
      fastest = std::max(fastest, static_cast<double>(sample.usage.output.n) / seconds_of(sample));
    }
    result_.fastest_output = fastest;
  }

  static double seconds_of(const Sample& sample) { return seconds_in(std::max<Duration>(sample.time, 1us)); }

  // Long enough that a wave's requests overlap, and that jitter is a small part of each.
  Tokens wave_cap() {
    constexpr double enough_seconds = 0.3;
    const double tokens = enough_seconds / *result_.pace->per_output_token;
    return std::min(Tokens{static_cast<std::int64_t>(std::clamp(tokens, 32.0, 256.0))}, room());
  }

  // Empty if the budget or a fault stopped it.
  std::optional<Wave> send_wave(std::int64_t size) {
    std::vector<Trial> trials;
    const Tokens cap = wave_cap();
    std::generate_n(std::back_inserter(trials), size, [&] { return trial(short_words, cap); });
    const auto samples = budget_.spend(trials);
    if (!samples) return std::nullopt;

    Wave wave{.size = size};
    std::vector<double> slowdowns;
    Tokens output;
    double longest = 0;
    for (const Sample& sample : *samples) {
      if (sample.ending == Sample::Ending::overloaded) {
        ++wave.turned_away;
        continue;
      }
      if (sample.ending != Sample::Ending::answered) {
        fail(sample);
        return std::nullopt;
      }
      constexpr double least_seconds = 1e-6;
      slowdowns.push_back(seconds_of(sample) /
                          std::max(result_.pace->seconds_for(sample.usage), least_seconds));
      if (slowdowns.back() <= late_slowdown) ++wave.on_time;
      output += sample.usage.output;
      longest = std::max(longest, seconds_of(sample));
    }
    if (slowdowns.empty()) return wave;
    wave.slowdown = quantile(std::move(slowdowns), 0.95);
    wave.output_per_second = static_cast<double>(output.n) / longest;
    return wave;
  }

  void find_knee() {
    KneeSearch search{std::min(terms_.max_concurrency, terms_.slots.value_or(terms_.max_concurrency))};
    while (const auto size = search.next()) {
      const std::optional<Wave> wave = send_wave(*size);
      if (!wave) break;
      report(fmt::format("{} at once: {:.2f} times as long as alone, {} turned away", wave->size,
                         wave->slowdown, wave->turned_away));
      search.note(*wave);
      result_.waves.push_back(*wave);
    }
    result_.concurrency = search.largest_good();
    result_.slow_concurrency = search.smallest_bad();
    if (search.next()) return;
    if (result_.slow_concurrency) {
      result_.stop = Stop::knee;
    } else {
      result_.stop = result_.concurrency == terms_.slots ? Stop::engine_slots : Stop::max_concurrency;
    }
  }

  const Terms& terms_;
  Budget budget_;
  const Progress& progress_;
  std::mt19937_64 random_;
  Calibration result_;
};

}  // namespace

Calibration calibrate(const Terms& terms, Sender send, const Progress& progress) {
  return Calibrator{terms, std::move(send), progress}.run();
}

}  // namespace tokenweir::probe
