// Time that never moves back, even across a restart. Pure.
#pragma once

#include <algorithm>

#include "core/time.hpp"

namespace tokenweir {

// While the clock is behind, this runs on at the clock's pace: standing still would stop every refill and
// deadline. It does not follow the clock's leaps then, so that setting a clock right resets no window.
class LedgerTime {
 public:
  LedgerTime(Time stored, Time clock) : now_{std::max(stored, clock)}, clock_{clock} {}

  Time at(Time clock) {
    now_ = clock >= now_ ? clock : now_ + std::clamp(clock - clock_, Duration{}, longest_step);
    clock_ = clock;
    return now_;
  }

 private:
  // The ledger reads its clock several times a second.
  static constexpr Duration longest_step = 5s;

  Time now_;
  Time clock_;
};

}  // namespace tokenweir
