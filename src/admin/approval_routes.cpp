#include "admin/routes.hpp"

namespace tokenweir {

// UNBUILT
void add_approval_routes(AdminRoutes&) {}

}  // namespace tokenweir
