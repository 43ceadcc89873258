// Identity from signed tokens. Plain values.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/address.hpp"
#include "core/time.hpp"

namespace tokenweir {

struct JwtSettings {
  struct ClaimNames {
    std::string tenant = "tenant";
    std::string user = "sub";
    std::string tier;  // Empty if tokens don't say.
    std::string roles;
  };

  std::string issuer;
  std::string audience;
  Url jwks_url;
  std::filesystem::path ca_file;  // Empty for the system's certificates.
  std::vector<std::string> algorithms{"RS256", "ES256"};
  ClaimNames claims;
  std::string default_tier;  // Empty to refuse a tenant that is not known.
  Duration refresh = 5min;
};

}  // namespace tokenweir
