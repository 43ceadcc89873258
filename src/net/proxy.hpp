// Which requests go out through an HTTP proxy, by the usual environment variables.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/address.hpp"

namespace tokenweir::net {

struct Proxy {
  Url url;
  std::string authorization;  // A whole header line, or empty. It is a secret.
  std::string fault;          // If its setting can't be used, why. Nothing that needs it is then sent.
};

// Immutable and pure, so every thread may share one.
class ProxyRules {
 public:
  // Gives a variable's value, or null.
  using Environment = std::function<const char*(const char* name)>;

  explicit ProxyRules(const Environment& environment);
  // Those of this process, read once.
  static const ProxyRules& of_process();

  // Null for a direct connection.
  const Proxy* proxy_for(const Url& url) const;
  // Throws std::runtime_error, naming the variable but never its value, if a setting can't be used.
  void check() const;

 private:
  // An entry of no_proxy.
  struct Exemption {
    std::optional<Network> network;
    std::string domain;      // Without a network: this name and those under it or, if empty, every host.
    std::uint16_t port = 0;  // 0 for any.

    static std::optional<Exemption> parse(std::string_view text);
  };

  std::optional<Proxy> for_http_;
  std::optional<Proxy> for_https_;
  std::vector<Exemption> exemptions_;
};

// Checks the rules of this process. Call it while starting.
void check_proxy_settings();

}  // namespace tokenweir::net
