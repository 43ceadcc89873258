#include "cli/commands.hpp"

namespace tokenweir::cli {

// UNBUILT
void add_cache_commands(Commands&) {}

}  // namespace tokenweir::cli
