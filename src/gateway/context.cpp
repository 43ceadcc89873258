#include "gateway/context.hpp"

#include <fmt/compile.h>
#include <spdlog/spdlog.h>

namespace tokenweir {
namespace {

std::mt19937_64 well_seeded() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device()};
  return std::mt19937_64{seed};
}

}  // namespace

Context::Context(SharedServices& services, std::size_t index)
    : shared{services},
      metrics{services.metrics},
      last_hold_id_{std::uint64_t{index} << 48},
      random_{well_seeded()} {}

std::string Context::new_request_id() {
  return fmt::format(FMT_COMPILE("req_{:016x}{:08x}"), random_(), random_() >> 32);
}

void Context::meter(const UsageRecord& record, std::string_view model, std::string_view ip) {
  metrics.count(record, model);
  if (!shared.access_log.is_on()) return;
  log_line_.clear();
  append_json(log_line_, record, ip);
  shared.access_log.write(log_line_ += '\n');
}

void Context::warn(std::string_view upstream, std::string_view trouble) {
  const Instant now = instant_now();
  if (now < next_warning_) return;
  next_warning_ = now + 1s;
  spdlog::warn("upstream {}: {}", upstream, trouble);
}

}  // namespace tokenweir
