#include "admin/admin_server.hpp"

#include <fmt/core.h>

#include "admin/usage_json.hpp"
#include "core/text.hpp"
#include "gateway/identity.hpp"
#include "gateway/reply_headers.hpp"
#include "net/query.hpp"
#include "store/usage_reader.hpp"

namespace tokenweir {
namespace {

using Answer = std::variant<std::string, Refusal>;
using Parameters = std::vector<std::pair<std::string, std::string>>;

constexpr int most_connections = 64;
constexpr std::int64_t default_page = 1000;
constexpr std::int64_t largest_page = 10'000;

Refusal bad_parameter(const std::string& name, const std::string& fault) {
  return {.message = "Bad query: " + fault + ".", .param = printable(name)};
}

Answer usage(LocalLedger& ledger, const Parameters& parameters) {
  UsageQuery query;
  for (const auto& [name, value] : parameters) {
    if (const auto fault = set_usage_parameter(query, name, value)) return bad_parameter(name, *fault);
  }
  return usage_json(query, ledger.usage(query), true);
}

Answer records(const std::filesystem::path& data_dir, const Parameters& parameters) {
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
  return fmt::format(R"({{"records":[{}],"next":{}}})", page, room < 0 ? std::to_string(last) : "null");
}

Answer counters(Ledger& ledger, const Parameters& parameters) {
  for (const auto& [name, value] : parameters) {
    if (name != "tenant" || parameters.size() > 1)
      return bad_parameter(name, "this route takes one `tenant` at most");
  }
  return counters_json(ledger.counters(parameters.empty() ? "" : parameters.front().second));
}

}  // namespace

AdminServer::AdminServer(const ServerSettings& settings, Gateway& gateway, LocalLedger& ledger)
    : gateway_{gateway},
      ledger_{ledger},
      data_dir_{settings.data_dir},
      token_{settings.admin_token.value()},
      server_{loop_, *this, {}},
      listener_{loop_, settings.admin_listen,
                [this](net::Accepted accepted) { server_.adopt(std::move(accepted)); }},
      endpoint_{listener_.endpoint()},
      thread_{[this] { loop_.run(); }} {}

AdminServer::~AdminServer() {
  loop_.stop();
  thread_.join();
}

void AdminServer::set_token(const Digest& token) {
  loop_.post([this, token] { token_ = token; });
}

std::optional<Refusal> AdminServer::on_connect(const IpAddress& /*peer*/) {
  if (connections_ >= most_connections) {
    return Refusal{.code = ErrorCode::server_is_overloaded,
                   .message = "The admin port has too many open connections.",
                   .retry_after = 1s};
  }
  ++connections_;
  return std::nullopt;
}

void AdminServer::on_request(net::Exchange& exchange) {
  const Answer given = answer(exchange.head());
  if (const auto* refusal = std::get_if<Refusal>(&given)) return on_bad_request(exchange, *refusal);
  const bool is_metrics = exchange.head().path() == "/metrics";
  exchange.respond(
      200, is_metrics ? "content-type: text/plain; version=0.0.4; charset=utf-8\r\n" : json_content_type,
      std::get<std::string>(given));
}

void AdminServer::on_bad_request(net::Exchange& exchange, const Refusal& refusal) {
  std::string headers{json_content_type};
  append_refusal_headers(headers, refusal);
  if (refusal.code == ErrorCode::method_not_allowed) net::append_header(headers, "allow", "GET");
  exchange.respond(status_of(refusal.code), headers, default_error_body(refusal));
}

AdminServer::Answer AdminServer::answer(const net::RequestHead& head) {
  if (const auto token = bearer_token(head.headers); !token || sha256(*token) != token_) {
    return Refusal{.code = ErrorCode::invalid_api_key,
                   .message = "Send the admin token as \"Authorization: Bearer TOKEN\"."};
  }
  if (head.method != "GET")
    return Refusal{.code = ErrorCode::method_not_allowed, .message = "This route takes GET."};
  const auto parameters = net::parse_query(head.query());
  if (!parameters) return Refusal{.message = "The query is not validly percent-encoded."};

  const std::string_view path = head.path();
  try {
    if (path == "/metrics") return gateway_.scrape_metrics();
    if (path == "/admin/v1/usage") return usage(ledger_, *parameters);
    if (path == "/admin/v1/records") return records(data_dir_, *parameters);
    if (path == "/admin/v1/counters") return counters(ledger_, *parameters);
  } catch (const std::runtime_error& error) {
    return Refusal{.code = ErrorCode::store_unavailable, .message = error.what(), .retry_after = 1s};
  }
  return Refusal{.code = ErrorCode::not_found,
                 .message = fmt::format("There is no route {}.", printable(path))};
}

}  // namespace tokenweir
