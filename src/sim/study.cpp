#include "sim/study.hpp"

#include <cmath>
#include <stdexcept>

#include <fmt/core.h>

namespace tokenweir::sim {
namespace {

void reshape(Trace& trace, const StudyOptions& options) {
  constexpr Duration longest = std::chrono::years{100};
  const Time start = trace.requests.front().time;
  const Time last = trace.requests.back().time;
  if (seconds_in(last - start) / options.speed > seconds_in(longest)) {
    throw std::runtime_error(
        fmt::format("the trace would last over a century; check its times, from {} to {}", time_text(start),
                    time_text(last)));
  }
  for (Request& request : trace.requests) {
    request.time =
        start + Duration{std::llround(static_cast<double>((request.time - start).count()) / options.speed)};
    if (request.max_tokens || request.choices == 0) continue;
    const Tokens exact{std::max<std::int64_t>(divide_up(request.usage.output.n, request.choices), 1)};
    request.max_tokens = options.exact_max_tokens ? exact : options.max_tokens;
  }
}

std::string title_of(const GateRule& rule) {
  if (rule.kind == GateRule::Kind::none) return "no gateway";
  if (rule.kind == GateRule::Kind::fifo) return "first come, first served";
  return fmt::format("requests: {} for each tenant", rule.limit.text());
}

}  // namespace

Study run_study(Trace trace, const Configuration& configuration, const StudyOptions& options) {
  const Configuration* other = options.against ? std::get_if<Configuration>(&*options.against) : nullptr;
  std::optional<GateRule> baseline;
  if (options.against && other == nullptr)
    baseline = baseline_named(std::get<std::string>(*options.against)).value();

  if (options.engine.cache_tokens &&
      std::ranges::all_of(trace.prompts, [](const Prompt& each) { return each.blocks.empty(); }))
    throw std::runtime_error(
        "--cache-tokens needs a trace with hash_ids, which say what prompts have in common");
  reshape(trace, options);
  fill_in_names(trace, *configuration.policy, options.naming);
  const Cast cast = cast_senders(trace, configuration, options.unlisted);
  trace.notes.insert(trace.notes.end(), cast.notes.begin(), cast.notes.end());
  std::optional<Cast> other_cast;
  if (other != nullptr) {
    other_cast = cast_senders(trace, *other, options.unlisted);
    for (const std::string& note : other_cast->notes) {
      if (std::ranges::find(cast.notes, note) != cast.notes.end()) continue;
      trace.notes.push_back(fmt::format("Under {}: {}", other->path, note));
    }
  }

  Roster roster{trace};
  Study study{std::move(trace), std::move(roster)};
  const auto add_trial = [&](const std::string& name, const GateRule& rule, const Cast& players) {
    ProgressSink progress;
    if (options.progress) progress = [&](double share) { options.progress(name, share); };
    Run run = play(study.trace, Gate{rule, players, study.trace},
                   make_fleet(*players.policy, options.engine, cast.policy.get()), progress);
    Summary summary = summarise(run, study.trace, study.roster);
    study.trials.push_back({name, std::move(run), std::move(summary)});
  };
  add_trial(configuration.path, {}, cast);
  if (baseline) add_trial(title_of(*baseline), *baseline, cast);
  if (other != nullptr) add_trial(other->path, {}, *other_cast);
  return study;
}

}  // namespace tokenweir::sim
