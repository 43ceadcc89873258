#include "admin/routes.hpp"

namespace tokenweir {

// UNBUILT
void add_cache_routes(AdminRoutes&) {}

}  // namespace tokenweir
