// Loads the configuration for a subcommand.
#pragma once

#include <string>

#include "config/load.hpp"

namespace tokenweir::cli {

inline constexpr const char* default_config_path = "tokenweir.yaml";

// Prints errors and warnings on standard error. Throws std::runtime_error if there is no policy.
LoadedConfig load_or_throw(const std::string& path);

}  // namespace tokenweir::cli
