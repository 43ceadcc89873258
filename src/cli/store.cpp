#include "cli/commands.hpp"

namespace tokenweir::cli {

// UNBUILT
void add_store_commands(Commands&) {}

}  // namespace tokenweir::cli
