#include "sim/recorder.hpp"

namespace tokenweir::sim {

Recorder::Recorder(const Trace& trace, ProgressSink progress)
    : trace_{trace}, progress_{std::move(progress)}, run_{.start = trace.requests.front().time} {
  run_.attempts.reserve(trace.requests.size());
}

std::uint32_t Recorder::cause(std::string_view text) {
  if (const auto known = causes_.find(text); known != causes_.end()) return known->second;
  const auto index = static_cast<std::uint32_t>(run_.causes.size());
  causes_.emplace(run_.causes.emplace_back(text), index);
  return index;
}

// A thousand keys that meet their limits are one cause, not a thousand.
std::uint32_t Recorder::cause(LimitName limit, const Sender& sender) {
  const auto scope = scope_named(limit.scope);
  if (scope == Scope::tenant) limit.name = sender.tenant;
  if (scope >= Scope::key) limit.name = "*";
  return cause(limit.text());
}

std::uint32_t Recorder::cause(const Refusal& refusal, const Sender& sender) {
  return refusal.limit ? cause(*refusal.limit, sender) : cause(name_of(refusal.code));
}

void Recorder::add(const Attempt& attempt, bool last) {
  constexpr std::size_t between_reports = 1024;
  run_.attempts.push_back(attempt);
  if (last && ++ended_ % between_reports == 0 && progress_) {
    progress_(static_cast<double>(ended_) / static_cast<double>(trace_.requests.size()));
  }
}

void Recorder::sample_until(Time next, const std::vector<Replica>& fleet) {
  constexpr std::size_t most_samples = 480;
  std::vector<LoadSample>& samples = run_.samples;
  for (Time due; (due = run_.start + sample_interval_ * std::ssize(samples)) < next;) {
    EngineLoad& sum = samples.emplace_back(LoadSample{due}).load;
    for (const Replica& replica : fleet) {
      const EngineLoad load = replica.engine->load(due);
      sum.running += load.running;
      sum.waiting += load.waiting;
      sum.kv_used += load.kv_used;
      sum.preemptions += load.preemptions;
    }
    if (samples.size() < most_samples) continue;
    // The run's length isn't known yet, so the interval doubles as it goes on.
    for (std::size_t index = 0; index < most_samples / 2; ++index) samples[index] = samples[2 * index];
    samples.resize(most_samples / 2);
    sample_interval_ *= 2;
  }
}

Run Recorder::finish(Time now, std::vector<Replica>& fleet) && {
  run_.end = now;
  for (Replica& replica : fleet) {
    replica.next_event(now);
    const EngineLoad load = replica.engine->load(now);
    replica.result.kv_peak = load.kv_peak;
    replica.result.preemptions = load.preemptions;
    run_.engines.push_back(replica.result);
  }
  return std::move(run_);
}

}  // namespace tokenweir::sim
