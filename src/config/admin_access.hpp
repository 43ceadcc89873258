// How a command reaches the admin port of the gateway that a file configures.
#pragma once

#include <filesystem>
#include <string>

#include "core/address.hpp"

namespace tokenweir {

struct AdminAccess {
  Endpoint listen;
  std::string token;
};

// Reads only `admin`, so it needs no upstream's secrets. Throws std::runtime_error if there is no token.
AdminAccess admin_access_of(const std::filesystem::path& file);

}  // namespace tokenweir
