// Keeps a tenant's retries to a share of its calls, so that an outage does not multiply the load. Pure; the
// caller serialises access and never moves time back.
#pragma once

#include <cstdint>

#include "core/time.hpp"
#include "core/units.hpp"

namespace tokenweir {

struct RetryRules {
  std::int64_t per_request = 2;
  Ratio share = Ratio::percent(10);
  std::int64_t floor = 3;  // In a minute, however few the calls.

  bool operator==(const RetryRules&) const = default;
};

// Over any span, retries <= share * calls + floor * minutes begun. A minute begins with a call.
class RetryBudget {
 public:
  void note_call(const RetryRules& rules, Instant now);
  // Takes one retry, if there is one.
  bool take(const RetryRules& rules, Instant now);
  // True if it is as good as new.
  bool is_idle(Instant now) const { return now >= minute_ends_ + 1min; }

 private:
  void advance(Instant now);

  Instant minute_ends_ = Instant::min();
  // In millionths of a retry. What calls earn lasts through the next minute, for those that fail late.
  std::int64_t earned_ = 0;
  std::int64_t carried_ = 0;
  std::int64_t from_floor_ = 0;
};

// The wait before a request's `retry`th retry, from 1. `chance` is drawn evenly from 0 to 1.
Duration backoff_before(std::int64_t retry, double chance);

}  // namespace tokenweir
