#include <fmt/core.h>

#include "admin/routes.hpp"
#include "admin/usage_json.hpp"
#include "core/text.hpp"
#include "gateway/snapshot.hpp"
#include "store/store.hpp"
#include "store/usage_reader.hpp"

namespace tokenweir {
namespace {

using Parameters = std::vector<std::pair<std::string, std::string>>;

constexpr std::int64_t default_page = 1000;
constexpr std::int64_t largest_page = 10'000;

Refusal bad_parameter(const std::string& name, const std::string& fault) {
  return {.message = "Bad query: " + fault + ".", .param = printable(name)};
}

AdminAnswer usage(Store& store, const Parameters& parameters) {
  UsageQuery query;
  for (const auto& [name, value] : parameters) {
    if (const auto fault = set_usage_parameter(query, name, value)) return bad_parameter(name, *fault);
  }
  return AdminReply{usage_json(query, store.usage(query), true)};
}

AdminAnswer records(const std::filesystem::path& data_dir, const Parameters& parameters) {
  UsageQuery query;
  std::int64_t after = 0;
  std::int64_t room = default_page;
  for (const auto& [name, value] : parameters) {
    const std::int64_t number = parse_digits<std::int64_t>(value).value_or(-1);
    if (name == "after") {
      after = number;
      if (after < 0) return bad_parameter(name, "`after` must be the `next` of an earlier page");
    } else if (name == "limit") {
      room = number;
      if (room < 1 || room > largest_page)
        return bad_parameter(name, fmt::format("`limit` must be from 1 to {}", largest_page));
    } else if (name == "group_by") {
      return bad_parameter(name, "records cannot be grouped; ask /admin/v1/usage");
    } else if (const auto fault = set_usage_parameter(query, name, value)) {
      return bad_parameter(name, *fault);
    }
  }

  std::string page;
  std::int64_t last = 0;
  UsageReader{data_dir}.records(query, after, [&](std::int64_t id, const UsageRecord& record) {
    if (--room < 0) return false;
    if (!page.empty()) page += ',';
    append_json(page, record);
    last = id;
    return true;
  });
  return AdminReply{
      fmt::format(R"({{"records":[{}],"next":{}}})", page, room < 0 ? std::to_string(last) : "null")};
}

AdminAnswer counters(Ledger& ledger, const Parameters& parameters) {
  for (const auto& [name, value] : parameters) {
    if (name != "tenant" || parameters.size() > 1)
      return bad_parameter(name, "this route takes one `tenant` at most");
  }
  return AdminReply{counters_json(ledger.counters(parameters.empty() ? "" : parameters.front().second))};
}

}  // namespace

void add_usage_routes(AdminRoutes& routes) {
  routes.push_back(
      {"GET", "/admin/v1/usage", [](AdminRequest& request) { return usage(request.store, request.query); }});
  routes.push_back({"GET", "/admin/v1/records", [](AdminRequest& request) {
                      return records(request.snapshot->policy().server.data_dir, request.query);
                    }});
  routes.push_back({"GET", "/admin/v1/counters",
                    [](AdminRequest& request) { return counters(request.store.ledger(), request.query); }});
}

}  // namespace tokenweir
