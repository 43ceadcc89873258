#include "admin/routes.hpp"

namespace tokenweir {

// UNBUILT
void add_manage_routes(AdminRoutes&) {}

}  // namespace tokenweir
