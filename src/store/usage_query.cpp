#include "store/usage_query.hpp"

#include "core/names.hpp"

namespace tokenweir {
namespace {

constexpr auto dimension_names =
    std::to_array<std::string_view>({"tenant", "project", "key", "user", "model", "day"});

}  // namespace

std::string_view name_of(Dimension dimension) { return name_in(dimension_names, dimension); }

std::optional<Dimension> dimension_named(std::string_view name) {
  return named_in<Dimension>(dimension_names, name);
}

}  // namespace tokenweir
