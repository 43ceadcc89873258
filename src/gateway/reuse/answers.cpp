#include "gateway/reuse/answers.hpp"

#include "gateway/context.hpp"

namespace tokenweir {
namespace {

constexpr Duration between_sweeps = 5s;
// Tokens can name any number of tenants. Those beyond this are counted together.
constexpr std::size_t most_tallies = 10'000;

}  // namespace

Answers::Answers(Context& chores, const std::shared_ptr<const Snapshot>& /*snapshot*/)
    : chores_{chores}, sweeper_{chores.loop, [this] { sweep(); }} {
  sweeper_.set_in(between_sweeps);
}

void Answers::sweep() {
  sweeper_.set_in(between_sweeps);
  flights.sweep(instant_now());
  if (questions.bytes() == Bytes{0} || is_sweeping_.exchange(true)) return;
  chores_.shared.large_bodies.submit("", [this] {
    questions.sweep(utc_now());
    is_sweeping_ = false;
  });
}

void Answers::count(const std::string& tenant, Reuse how, NanoUsd saved) {
  const std::lock_guard lock{mutex_};
  Tally& tally =
      tallies_.size() < most_tallies || tallies_.contains(tenant) ? tallies_[tenant] : tallies_["(other)"];
  tally.hits += how == Reuse::hit ? 1 : 0;
  tally.semantic_hits += how == Reuse::semantic ? 1 : 0;
  tally.misses += how == Reuse::none ? 1 : 0;
  tally.replays += how == Reuse::replayed ? 1 : 0;
  tally.saved += saved;
}

std::map<std::string, Answers::Tally> Answers::tallies() const {
  const std::lock_guard lock{mutex_};
  return {tallies_.begin(), tallies_.end()};
}

}  // namespace tokenweir
