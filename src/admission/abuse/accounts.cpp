#include "admission/abuse/accounts.hpp"

namespace tokenweir::abuse {

Accounts::Holder* Accounts::holder_of(std::string_view tenant) {
  const auto known = by_tenant_.find(tenant);
  if (known == by_tenant_.end()) return nullptr;
  holders_.splice(holders_.end(), holders_, known->second);
  return &*known->second;
}

Accounts::Pair Accounts::find(std::string_view tenant, std::string_view key) {
  Holder* holder = holder_of(tenant);
  if (holder == nullptr) return {};
  const auto known = holder->keys.find(key);
  return {&holder->whole, known == holder->keys.end() ? nullptr : known->second.get()};
}

Accounts::Pair Accounts::open(std::string_view tenant, std::string_view key, Time now) {
  Pair pair = find(tenant, key);
  if (pair.tenant == nullptr) {
    pair.tenant = &holders_.emplace_back(Holder{Account{{std::string{tenant}}}}).whole;
    by_tenant_.emplace(tenant, std::prev(holders_.end()));
    ++size_;
  }
  if (Holder& holder = holders_.back(); pair.key == nullptr && !key.empty()) {
    if (holder.keys.size() >= room_.keys_per_tenant) drop_idle_keys(holder, now);
    if (holder.keys.size() < room_.keys_per_tenant) {
      auto account = std::make_unique<Account>(Subject{std::string{tenant}, std::string{key}});
      pair.key = holder.keys.emplace(key, std::move(account)).first->second.get();
      ++size_;
    }
  }
  while (size_ > room_.in_all && holders_.size() > 1) {
    Holder& away = holders_.front();
    for (const auto& [name, account] : away.keys) forget(*account);
    forget(away.whole);
    by_tenant_.erase(away.whole.subject().tenant);
    holders_.pop_front();
  }
  return pair;
}

void Accounts::drop_idle_keys(Holder& holder, Time now) {
  if (now < holder.next_tidying) return;
  holder.next_tidying = now + 1min;
  absl::erase_if(holder.keys, [&](const auto& entry) {
    Account& account = *entry.second;
    const bool is_idle = account.score() == 0 && now - account.last_seen() > 1h;
    if (is_idle) forget(account);
    return is_idle;
  });
}

void Accounts::forget(Account& account) {
  scored.erase(&account);
  grave.erase(&account);
  --size_;
}

}  // namespace tokenweir::abuse
