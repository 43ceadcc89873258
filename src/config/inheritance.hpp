// The settings that pass down from tier to tenant, project and key. Each level starts as a copy of the one
// above, and is then given its own map to read.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "config/draft.hpp"

namespace tokenweir::config {

// What a key takes from above.
struct KeyTerms {
  Key key;  // Only its rules, queue, tranche and allow-lists.
  Mode mode = Mode::enforce;
  LimitRules per_key;

  // An allow-list in `map` is added to those from above, so it can only narrow them.
  void read(const Field& map, Policy& policy);
};

// What a tenant takes from its tier.
struct TenantTerms {
  KeyTerms keys;
  Ratio weight;
  LimitRules limits;
  LimitRules per_user;
  LimitRules per_ip;
  std::vector<std::pair<std::string, LimitRules>> by_model;

  // An allow-list in `map` replaces the tier's.
  void read(const Field& map, Policy& policy);
};

}  // namespace tokenweir::config
