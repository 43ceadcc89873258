#include "admin/routes.hpp"

namespace tokenweir {

// UNBUILT
void add_risk_routes(AdminRoutes&) {}

}  // namespace tokenweir
