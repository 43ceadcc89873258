#include "admission/terms.hpp"

#include <algorithm>
#include <tuple>

namespace tokenweir {

bool ModelTerms::has_service_tier(std::string_view service_tier) const {
  return std::ranges::count(price_variants, service_tier, &PriceVariant::service_tier) > 0;
}

const Prices& ModelTerms::prices_for(std::string_view service_tier, Tokens input) const {
  const auto closeness = [](const PriceVariant& variant) {
    return std::tuple{!variant.service_tier.empty(), variant.above};
  };
  const PriceVariant* closest = nullptr;
  for (const PriceVariant& variant : price_variants) {
    const bool applies = (variant.service_tier.empty() || variant.service_tier == service_tier) &&
                         (input > variant.above || variant.above == Tokens{0});
    if (applies && (closest == nullptr || closeness(variant) > closeness(*closest))) closest = &variant;
  }
  return closest == nullptr ? prices : closest->prices;
}

const HostedTool* RequestRules::hosted_tool(std::string_view name) const {
  const auto found = std::ranges::find(hosted_tools, name, &HostedTool::name);
  return found == hosted_tools.end() ? nullptr : *found;
}

}  // namespace tokenweir
