#include "gateway/call/itinerary.hpp"

#include <algorithm>

namespace tokenweir {

Itinerary::Standing Itinerary::standing_of(const Model& model, std::size_t replica,
                                           const std::optional<Closure>& closure) const {
  if (closure) return closure->is_pause ? Standing::paused : Standing::closed;
  if (std::ranges::any_of(
          failed_, [&](const Failure& each) { return each.model == &model && each.replica == replica; }))
    return Standing::failed;
  // After two failures the whole upstream is suspect, and a large one would use up every retry.
  return std::ranges::count(failed_, &model, &Failure::model) < 2 ? Standing::untried : Standing::spare;
}

Stop Itinerary::next(Closures closures) const {
  using Rank = std::pair<Standing, Duration>;
  Rank best{Standing::closed, Duration::max()};
  Stop stop;
  const std::size_t choices = only_replica_ ? 1 : first_->failover.size() + 1;
  for (std::size_t choice = 0; choice < choices && best.first != Standing::untried; ++choice) {
    const Model& model = choice == 0 ? *first_ : *first_->failover[choice - 1];
    if (std::ranges::count(ruled_out_, &model) > 0) continue;
    absl::InlinedVector<Rank, 8> ranks;
    for (std::size_t replica = 0; replica < model.upstream->replicas.size(); ++replica) {
      const auto closure = only_replica_.value_or(replica) == replica ? closures(*model.upstream, replica)
                                                                      : Closure{Duration::max()};
      ranks.emplace_back(standing_of(model, replica, closure), closure ? closure->wait : Duration{});
    }
    const auto [least, most] = std::ranges::minmax(ranks);
    if (least >= best) continue;
    best = least;
    stop = {.model = best.first == Standing::closed ? nullptr : &model,
            .wait = best.second,
            .is_new = best.first < Standing::failed};
    if (least == most) continue;
    for (const Rank& rank : ranks) stop.avoided.push_back(rank != best);
  }
  return stop;
}

}  // namespace tokenweir
