#include "cli/commands.hpp"

namespace tokenweir::cli {

// UNBUILT
void add_manage_commands(Commands&) {}

}  // namespace tokenweir::cli
