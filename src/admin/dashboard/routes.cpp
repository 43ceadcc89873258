#include "admin/routes.hpp"

namespace tokenweir {

// UNBUILT
void add_dashboard_routes(AdminRoutes&) {}

}  // namespace tokenweir
