#include "gateway/mcp/board.hpp"

#include <utility>

namespace tokenweir::mcp {
namespace {

// Enough for `notifications/initialized` and DELETE after `initialize`, or an answer and a cancellation.
constexpr std::int64_t passes_per_request = 2;
constexpr Duration tenant_memory = 1h;

}  // namespace

void Board::set_snapshot(std::shared_ptr<const Snapshot> snapshot) {
  const std::lock_guard lock{mutex_};
  snapshot_.swap(snapshot);
}

std::shared_ptr<const Snapshot> Board::snapshot() {
  const std::lock_guard lock{mutex_};
  return snapshot_;
}

std::optional<Duration> Board::closure(const Tool& tool, std::string_view tenant, Instant now) {
  const std::lock_guard lock{mutex_};
  const auto known = breakers_.find(tool.full_name);
  return !tool.breaker || known == breakers_.end() ? std::nullopt : known->second.wait_for(tenant, now);
}

std::optional<Duration> Board::pass(const Tool& tool, std::string_view tenant, Instant now) {
  const std::lock_guard lock{mutex_};
  const auto known = breakers_.find(tool.full_name);
  if (!tool.breaker || known == breakers_.end()) return std::nullopt;
  const auto wait = known->second.wait_for(tenant, now);
  if (!wait) known->second.pass(tenant, *tool.breaker, now);
  return wait;
}

bool Board::note(const Tool& tool, std::string_view tenant, Symptom symptom, Instant now) {
  const std::lock_guard lock{mutex_};
  const bool is_healthy = symptom == Symptom::healthy;
  if (!tool.breaker || (is_healthy && !breakers_.contains(tool.full_name))) return false;
  Breaker& breaker = breakers_[tool.full_name];
  const bool was_open = breaker.is_open();
  breaker.note(tenant, symptom, *tool.breaker, now);
  const bool has_opened = !was_open && breaker.is_open();
  if (is_healthy && breaker.sweep(*tool.breaker, now)) breakers_.erase(tool.full_name);
  return has_opened;
}

Board::Circuits Board::circuits_of(const Tool& tool, Instant now) {
  const std::lock_guard lock{mutex_};
  const auto known = breakers_.find(tool.full_name);
  if (!tool.breaker || known == breakers_.end()) return {};
  known->second.sweep(*tool.breaker, now);
  return {known->second.is_open(), known->second.open_tenants()};
}

Board::TenantState& Board::tenant_locked(std::string_view name, Instant now) {
  if (now >= next_sweep_) {
    next_sweep_ = now + tenant_memory;
    absl::erase_if(tenants_, [&](const auto& each) {
      return each.second.waiting == 0 && each.second.last_seen + tenant_memory < now;
    });
  }
  TenantState& tenant = tenants_.try_emplace(name).first->second;
  tenant.last_seen = now;
  return tenant;
}

void Board::earn_passes(std::string_view tenant, Instant now) {
  const std::lock_guard lock{mutex_};
  std::int64_t& passes = tenant_locked(tenant, now).passes;
  passes = std::min(most_passes, passes + passes_per_request);
}

bool Board::take_pass(std::string_view tenant) {
  const std::lock_guard lock{mutex_};
  const auto known = tenants_.find(tenant);
  if (known == tenants_.end() || known->second.passes == 0) return false;
  --known->second.passes;
  return true;
}

std::optional<Duration> Board::take_ask(std::string_view tenant, Instant now) {
  const std::lock_guard lock{mutex_};
  TenantState& state = tenant_locked(tenant, now);
  if (now >= state.minute_ends) {
    state.minute_ends = now + 1min;
    state.asks = 0;
  }
  if (state.asks == asks_per_minute) return state.minute_ends - now;
  ++state.asks;
  return std::nullopt;
}

Board::Entry Board::take_seat(const std::string& tenant, Instant now) {
  const std::lock_guard lock{mutex_};
  TenantState& state = tenant_locked(tenant, now);
  if (state.waiting == most_waiting) return nullptr;
  ++state.waiting;
  return {this, [tenant](Board* board) {
            const std::lock_guard leaving{board->mutex_};
            --board->tenants_.at(tenant).waiting;
          }};
}

Board::Entry Board::enlist(std::string name, net::Task action) {
  const std::lock_guard lock{mutex_};
  return {this, [place = calls_.emplace(std::move(name), std::move(action))](Board* board) {
            const std::lock_guard leaving{board->mutex_};
            board->calls_.erase(place);
          }};
}

bool Board::cancel(const std::string& name) {
  const std::lock_guard lock{mutex_};
  const auto [first, last] = calls_.equal_range(name);
  for (auto call = first; call != last; ++call) call->second();
  return first != last;
}

}  // namespace tokenweir::mcp
