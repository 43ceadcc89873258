#include "admin/routes.hpp"

namespace tokenweir {

// UNBUILT
void add_task_routes(AdminRoutes&) {}

}  // namespace tokenweir
