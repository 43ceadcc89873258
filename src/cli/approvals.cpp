#include "cli/commands.hpp"

namespace tokenweir::cli {

// UNBUILT
void add_approval_commands(Commands&) {}

}  // namespace tokenweir::cli
