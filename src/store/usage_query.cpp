#include "store/usage_query.hpp"

#include "core/names.hpp"

namespace tokenweir {
namespace {

constexpr auto dimension_names =
    std::to_array<std::string_view>({"tenant", "project", "key", "user", "model", "day", "hour", "task",
                                     "tool", "error_code", "limit_name", "shadow_limit"});
static_assert(dimension_names.size() == dimension_count);

}  // namespace

std::string_view name_of(Dimension dimension) { return name_in(dimension_names, dimension); }

std::optional<Dimension> dimension_named(std::string_view name) {
  return named_in<Dimension>(dimension_names, name);
}

std::optional<GroupOrder> group_order_named(std::string_view name) {
  return named_in<GroupOrder>(
      std::to_array<std::string_view>({"name", "cost_usd", "requests", "refused", "recent"}), name);
}

bool UsageQuery::demands(Dimension dimension) const {
  const auto filter = filters.find(dimension);
  return having.contains(dimension) || (filter != filters.end() && !filter->second.empty());
}

bool UsageQuery::mentions(Dimension dimension) const {
  return filters.contains(dimension) || having.contains(dimension) ||
         std::ranges::count(group_by, dimension) > 0;
}

}  // namespace tokenweir
