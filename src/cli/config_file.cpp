#include "cli/config_file.hpp"

#include <cstdio>
#include <stdexcept>

#include <fmt/core.h>

namespace tokenweir::cli {

LoadedConfig load_or_throw(const std::string& path) {
  LoadedConfig loaded = load_config(path);
  for (const Diagnostic& diagnostic : loaded.diagnostics) fmt::print(stderr, "{}\n", diagnostic.text());
  if (loaded.policy) return loaded;
  const std::size_t errors = loaded.diagnostics.size();
  throw std::runtime_error(fmt::format("{} has {} error{}", path, errors, errors == 1 ? "" : "s"));
}

}  // namespace tokenweir::cli
