#include "probe/target.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "protocol/json/document.hpp"

namespace tokenweir::probe {

Target::Target(const Upstream& upstream, std::size_t replica) : upstream_{upstream}, replica_{replica} {
  const Upstream::Replica& own = upstream.replicas.at(replica);
  if (own.url.tls || (own.metrics_url && own.metrics_url->tls)) {
    tls_ = net::TlsContext::for_client(upstream.ca_file);
  }
  net::append_header(headers_, "content-type", "application/json");
  if (!upstream.api_key.empty()) net::append_header(headers_, "authorization", "Bearer " + upstream.api_key);
}

net::ClientRequest Target::request(std::string_view method, const Url& url, std::string_view path) const {
  const Url& own = replica().url;
  const bool is_own = url.tls == own.tls && url.host == own.host && url.port == own.port;
  return {.url = &url,
          .tls = tls_,
          .method = method,
          .path = path,
          .headers = is_own ? headers_ : std::string_view{},
          .connect_timeout = upstream_.timeouts.connect};
}

std::string Target::complaint(int status, std::string_view body) const {
  const std::string& key = upstream_.api_key;
  // Providers quote a part of the key in these, so their words are left out.
  if (refuses_key(status)) {
    return fmt::format("status {}: {}", status,
                       key.empty() ? "it needs an API key" : "the API key was refused");
  }
  const auto document = json::Document::tolerant(body);
  std::string message;
  for (const json::Value place : {document.root()["error"]["message"], document.root()["error"],
                                  document.root()["message"], document.root()["detail"]}) {
    if (message.empty()) message = place.text();
  }
  if (message.empty() || (!key.empty() && message.find(key) != std::string::npos)) {
    return fmt::format("status {}", status);
  }
  constexpr std::size_t longest = 300;
  return fmt::format("status {}: {}", status, printable(message, longest));
}

}  // namespace tokenweir::probe
