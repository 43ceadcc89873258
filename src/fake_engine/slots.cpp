#include "fake_engine/slots.hpp"

#include <algorithm>

namespace tokenweir::fake {

std::optional<std::uint64_t> Slots::start_next(Instant now) {
  if (waiting_.empty() || running() >= slots_) return std::nullopt;
  const auto [id, kv_tokens] = *waiting_.begin();
  if (kv_used_ + kv_tokens > kv_pool_) return std::nullopt;
  tally_busy_time(now);
  waiting_.erase(waiting_.begin());
  running_.emplace(id, kv_tokens);
  kv_used_ += kv_tokens;
  peak_running_ = std::max(peak_running_, running());
  return id;
}

void Slots::remove(std::uint64_t id, Instant now) {
  tally_busy_time(now);
  waiting_.erase(id);
  if (const auto ended = running_.extract(id)) kv_used_ -= ended.mapped();
}

void Slots::tally_busy_time(Instant now) {
  busy_time_ = busy_time(now);
  changed_ = now;
}

}  // namespace tokenweir::fake
