#include "cli/commands.hpp"

namespace tokenweir::cli {

// UNBUILT
void add_risk_commands(Commands&) {}

}  // namespace tokenweir::cli
