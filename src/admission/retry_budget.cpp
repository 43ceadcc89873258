#include "admission/retry_budget.hpp"

#include <algorithm>

namespace tokenweir {

void RetryBudget::advance(Instant now) {
  if (now < minute_ends_) return;
  carried_ = is_idle(now) ? 0 : earned_;
  earned_ = from_floor_ = 0;
  minute_ends_ = now + 1min;
}

void RetryBudget::note_call(const RetryRules& rules, Instant now) {
  advance(now);
  earned_ = saturate(Wide{earned_} + rules.share.millionths);
}

bool RetryBudget::take(const RetryRules& rules, Instant now) {
  advance(now);
  if (carried_ + earned_ >= Ratio::one) {
    const std::int64_t from_carried = std::min(carried_, Ratio::one);
    carried_ -= from_carried;
    earned_ -= Ratio::one - from_carried;
    return true;
  }
  if (from_floor_ >= rules.floor) return false;
  ++from_floor_;
  return true;
}

Duration backoff_before(std::int64_t retry, double chance) {
  constexpr Duration first = 250ms;
  constexpr std::int64_t most_doublings = 5;
  const Duration most = first * (1 << std::clamp<std::int64_t>(retry - 1, 0, most_doublings));
  return std::chrono::duration_cast<Duration>(most * (1 + chance) / 2);
}

}  // namespace tokenweir
