#include "gateway/context.hpp"

#include <spdlog/spdlog.h>

#include "gateway/abuse/watch.hpp"
#include "gateway/telemetry/alerts.hpp"
#include "gateway/telemetry/tracer.hpp"

namespace tokenweir {
namespace {

std::mt19937_64 well_seeded() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device()};
  return std::mt19937_64{seed};
}

}  // namespace

void FollowedResponses::insert(const std::string& id) {
  const std::lock_guard lock{mutex_};
  ids_.insert(id);
}

void FollowedResponses::erase(const std::string& id) {
  const std::lock_guard lock{mutex_};
  ids_.erase(id);
}

bool FollowedResponses::contains(const std::string& id) const {
  const std::lock_guard lock{mutex_};
  return ids_.contains(id);
}

Context::Context(SharedServices& services, std::size_t index)
    : shared{services},
      metrics{services.metrics},
      random{well_seeded()},
      last_hold_id_{std::uint64_t{index} << 48} {}

// It starts with the time, by which the store finds its record without an index.
std::string Context::new_request_id() {
  std::string id = "req_00000000000000000000000000000000";
  const auto fill = [&](std::size_t begin, std::size_t end, std::uint64_t bits) {
    for (; end > begin; bits >>= 4) id[--end] = "0123456789abcdef"[bits % 16];
  };
  fill(4, 12, utc_now().time_since_epoch() / 1s);
  fill(12, 28, random());
  fill(28, 36, random());
  return id;
}

void Context::meter(const UsageRecord& record, const Particulars& particulars) {
  metrics.count(record, particulars.model == nullptr ? std::string_view{} : particulars.model->name,
                particulars.goes_on);
  shared.access_log.write(record, particulars.ip);
  if (particulars.arrival == nullptr) return;
  shared.abuse->observe(record, particulars);
  shared.alerts->observe(record, particulars);
  shared.tracer->observe(record, particulars);
}

void Context::warn(std::string_view upstream, std::string_view trouble) {
  const Instant now = instant_now();
  if (now < next_warning_) return;
  next_warning_ = now + 1s;
  spdlog::warn("upstream {}: {}", upstream, trouble);
}

}  // namespace tokenweir
