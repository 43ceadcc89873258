// The admin port: usage, counters and metrics, behind one bearer token.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <thread>
#include <variant>

#include "gateway/gateway.hpp"
#include "store/local_ledger.hpp"

namespace tokenweir {

// It has a thread of its own, since its queries block. One thread controls it.
class AdminServer final : public net::Service {
 public:
  // Requires an admin token. The gateway and the ledger must outlive it. Throws std::runtime_error if the
  // port can't be had.
  AdminServer(const ServerSettings& settings, Gateway& gateway, LocalLedger& ledger);
  ~AdminServer() override;

  const Endpoint& endpoint() const { return endpoint_; }
  void set_token(const Digest& token);

 private:
  using Answer = std::variant<std::string, Refusal>;

  void on_request(net::Exchange& exchange) override;
  void on_bad_request(net::Exchange& exchange, const Refusal& refusal) override;
  std::optional<Refusal> on_connect(const IpAddress& peer) override;
  void on_disconnect(const IpAddress& /*peer*/) override { --connections_; }

  Answer answer(const net::RequestHead& head);

  Gateway& gateway_;
  LocalLedger& ledger_;
  const std::filesystem::path data_dir_;
  Digest token_;
  int connections_ = 0;
  net::Loop loop_;
  net::Server server_;
  net::Listener listener_;
  const Endpoint endpoint_;
  std::thread thread_;
};

}  // namespace tokenweir
