#include "store/shelf_index.hpp"

namespace tokenweir {

ShelfIndex::Stock* ShelfIndex::stock_of(const std::string& rack, const std::optional<std::string>& tenant) {
  const auto found = racks_.find(rack);
  if (found == racks_.end()) return nullptr;
  if (!tenant) return &found->second;
  const auto bay = found->second.bays.find(*tenant);
  return bay == found->second.bays.end() ? nullptr : &bay->second;
}

ShelfIndex::Slot* ShelfIndex::slot_of(const ShelfKey& key) {
  const auto rack = racks_.find(key.rack);
  if (rack == racks_.end()) return nullptr;
  const auto bay = rack->second.bays.find(key.tenant);
  if (bay == rack->second.bays.end()) return nullptr;
  const auto slot = bay->second.slots.find(key.name);
  return slot == bay->second.slots.end() ? nullptr : &slot->second;
}

void ShelfIndex::drop_from_front(Slot& slot) {
  if (!slot.in_front) return;
  front_.erase(*slot.in_front);
  slot.in_front.reset();
  in_front_ -= slot.size;
}

void ShelfIndex::bring_to_front(Slot& slot, const ShelfValue& value) {
  if (slot.in_front) return front_.splice(front_.begin(), front_, *slot.in_front);
  slot.value = value;
  slot.in_front = front_.emplace(front_.begin(), &slot, value);
  in_front_ += slot.size;
  while (in_front_ > front_size_) drop_from_front(*front_.back().first);
}

void ShelfIndex::remove(Rack& rack, Slot& slot) {
  Bay& bay = *slot.bay;
  drop_from_front(slot);
  removed_.push_back(slot.place.second);
  for (Stock* stock : std::initializer_list<Stock*>{&rack, &bay}) {
    stock->order.erase(slot.place);
    stock->size -= slot.size;
  }
  bay.slots.erase(bay.slots.find(*slot.name));
  if (bay.slots.empty()) rack.bays.erase(rack.bays.find(*bay.tenant));
}

std::optional<ShelfItem> ShelfIndex::find(const ShelfKey& key, Time now) {
  Slot* slot = slot_of(key);
  if (slot == nullptr || slot->place.first <= now) return std::nullopt;
  ShelfValue value = slot->value.lock();
  if (value) bring_to_front(*slot, value);
  return ShelfItem{key, slot->place.second, slot->place.first, slot->size, std::move(value)};
}

bool ShelfIndex::make_room(const ShelfKey& key, Bytes size, const ShelfRoom& room, Time now) {
  if (size > std::min(room.per_tenant, room.in_all)) return false;
  Rack& rack = racks_[key.rack];
  const Slot* own = slot_of(key);
  const Bytes growth = size - (own == nullptr ? Bytes{} : own->size);
  const auto clear = [&](const std::optional<std::string>& tenant, Bytes most) {
    for (Stock* stock = stock_of(key.rack, tenant); stock != nullptr && stock->size + growth > most;
         stock = stock_of(key.rack, tenant)) {
      auto first = stock->order.begin();
      if (first->second == own) ++first;
      if (!room.evicts && first->first.first > now) return false;
      remove(rack, *first->second);
    }
    return true;
  };
  return clear(key.tenant, room.per_tenant) && clear(std::nullopt, room.in_all);
}

void ShelfIndex::insert(const ShelfItem& item) {
  erase(item.key);
  Rack& rack = racks_[item.key.rack];
  auto& [tenant, bay] = *rack.bays.try_emplace(item.key.tenant).first;
  bay.tenant = &tenant;
  auto& [name, slot] = *bay.slots.try_emplace(item.key.name).first;
  slot = {.name = &name, .bay = &bay, .place = {item.expires, item.version}, .size = item.size};
  for (Stock* stock : std::initializer_list<Stock*>{&rack, &bay}) {
    stock->order.emplace_hint(stock->order.end(), slot.place, &slot);
    stock->size += slot.size;
  }
  if (item.value) bring_to_front(slot, item.value);
}

void ShelfIndex::warm(const ShelfItem& item) {
  Slot* slot = slot_of(item.key);
  if (slot != nullptr && slot->place.second == item.version) bring_to_front(*slot, item.value);
}

void ShelfIndex::erase(const ShelfKey& key) {
  if (Slot* slot = slot_of(key)) remove(racks_[key.rack], *slot);
}

void ShelfIndex::erase_expired(Time now, std::size_t most) {
  for (auto& [name, rack] : racks_) {
    for (; most > 0 && !rack.order.empty() && rack.order.begin()->first.first <= now; --most) {
      remove(rack, *rack.order.begin()->second);
    }
  }
}

std::vector<ShelfItem> ShelfIndex::list(const std::string& rack, const std::optional<std::string>& tenant,
                                        Place after, std::size_t most) {
  std::vector<ShelfItem> items;
  const Stock* stock = stock_of(rack, tenant);
  if (stock == nullptr) return items;
  for (auto next = stock->order.upper_bound(after); next != stock->order.end() && items.size() < most;
       ++next) {
    const Slot& slot = *next->second;
    items.push_back({{rack, *slot.bay->tenant, *slot.name},
                     slot.place.second,
                     slot.place.first,
                     slot.size,
                     slot.value.lock()});
  }
  return items;
}

}  // namespace tokenweir
