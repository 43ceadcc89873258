#include "gateway/snapshot.hpp"

#include <algorithm>
#include <map>

namespace tokenweir {
namespace {

bool uses_tls(const Upstream& upstream) {
  return std::ranges::any_of(upstream.replicas, [](const Upstream::Replica& replica) {
    return replica.url.tls || (replica.metrics_url && replica.metrics_url->tls);
  });
}

}  // namespace

Snapshot::Snapshot(std::shared_ptr<const Policy> policy) : policy_{std::move(policy)} {
  const EdgeSettings& edge = policy_->edge;
  server_options_ = {.max_body = edge.max_body,
                     .header_timeout = edge.header_timeout,
                     .body_timeout = edge.body_timeout,
                     .idle_timeout = edge.idle_timeout,
                     .slow_reader_timeout = edge.slow_reader_timeout};
  if (const auto& tls = policy_->server.tls)
    server_options_.tls = net::TlsContext::for_server(tls->cert, tls->key);

  std::map<std::filesystem::path, std::shared_ptr<const net::TlsContext>> by_ca_file;
  for (const Upstream& upstream : policy_->upstreams) {
    if (!uses_tls(upstream)) continue;
    auto& context = by_ca_file[upstream.ca_file];
    if (!context) context = net::TlsContext::for_client(upstream.ca_file);
    upstream_tls_[&upstream] = context;
  }
}

std::shared_ptr<const net::TlsContext> Snapshot::tls_for(const Upstream& upstream) const {
  const auto found = upstream_tls_.find(&upstream);
  return found == upstream_tls_.end() ? nullptr : found->second;
}

Counting counting_for(const Model& model) {
  const bool exact = model.terms.exact_tokenizer;
  return {built_in_tokenizer(exact ? std::string_view{model.tokenizer} : "o200k_base"), exact};
}

}  // namespace tokenweir
