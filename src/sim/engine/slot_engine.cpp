// Independent slots: each job runs at its own steady pace, whatever the others do.
#include <map>
#include <set>

#include "sim/engine/engine.hpp"

namespace tokenweir::sim {
namespace {

class SlotEngine final : public Engine {
 public:
  explicit SlotEngine(const EngineSpec& spec) : spec_{spec}, step_{from_milliseconds(spec.speeds.step_ms)} {}

  JobId start(HoldId owner, Tokens input, Tokens mark, Time, Tokens cached) override {
    const JobId id{++issued_};
    waiting_.emplace(id, Job{.owner = owner, .input = input - cached, .mark = mark});
    return id;
  }

  void proceed(JobId id, Tokens mark, Time now) override {
    Job& job = running_.at(id);
    job.due = now + step_ * (mark - job.mark).n;
    job.mark = mark;
    due_.emplace(job.due, id);
  }

  Tokens drop(JobId id, Time now) override {
    if (waiting_.erase(id) > 0) return {};
    const Job job = running_.extract(id).mapped();
    due_.erase({job.due, id});
    const Tokens to_come{divide_up(std::max(job.due - now, Duration{}).count(), step_.count())};
    return std::max(job.mark - to_come, Tokens{});
  }

  std::optional<Time> next_event(Time now) override {
    while (!waiting_.empty() && running() < spec_.slots.value_or(largest_amount)) {
      auto& [id, job] = *running_.insert(waiting_.extract(waiting_.begin())).position;
      job.due = now + from_milliseconds(spec_.speeds.prefill_ms(job.input.n)) + step_ * job.mark.n;
      due_.emplace(job.due, id);
    }
    return due_.empty() ? std::nullopt : std::optional{due_.begin()->first};
  }

  void advance(std::vector<Progress>& reached) override {
    const Job& job = running_.at(due_.extract(due_.begin()).value().second);
    reached.push_back({job.owner, job.mark});
  }

  std::int64_t running() const override { return std::ssize(running_); }
  EngineLoad load(Time) override { return {.running = running(), .waiting = std::ssize(waiting_)}; }

 private:
  struct Job {
    HoldId owner{};
    Tokens input;  // What is left to prefill.
    Tokens mark;
    Time due;  // When it reaches its mark, or reached it.
  };

  EngineSpec spec_;
  Duration step_;
  std::uint64_t issued_ = 0;
  std::map<JobId, Job> waiting_;
  std::map<JobId, Job> running_;
  std::set<std::pair<Time, JobId>> due_;
};

}  // namespace

std::unique_ptr<Engine> make_slot_engine(const EngineSpec& spec) {
  return std::make_unique<SlotEngine>(spec);
}

}  // namespace tokenweir::sim
