// The admin routes that exist for the dashboard's sake. Each answer has a bounded size.
#pragma once

#include <string>

#include "admin/routes.hpp"
#include "core/json_object.hpp"

namespace tokenweir::dashboard {

// What runs and waits now, by tenant and by replica.
AdminAnswer live(AdminRequest& request);
// The shared spend caps, and those of each tenant that the query names.
AdminAnswer spend_caps(AdminRequest& request);
// Every limit of one tenant, its users' included.
AdminAnswer tenant_limits(AdminRequest& request);

// Requires a request that has some.
inline Refusal no_parameters(const AdminRequest& request) {
  return {.message = "This route takes no parameters.", .param = printable(request.query.front().first)};
}

// A JSON array with an object for each item, which `describe` fills in.
template <class Items, class Describe>
std::string objects(const Items& items, Describe describe) {
  std::string array = "[";
  for (const auto& item : items) {
    if (array.size() > 1) array += ',';
    JsonObject json{array};
    describe(json, item);
    json.close();
  }
  return array += ']';
}

}  // namespace tokenweir::dashboard
