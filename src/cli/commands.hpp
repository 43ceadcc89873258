// The subcommands. Each declares its options and returns what to run once they are parsed.
#pragma once

#include <functional>

#include "cli/options.hpp"

namespace tokenweir::cli {

// Returns the exit status. An exception's message is printed, and gives status 1.
using Action = std::function<int()>;

Action declare_calibrate(Options& options);
Action declare_check(Options& options);
Action declare_fake_engine(Options& options);
Action declare_init(Options& options);
Action declare_demo(Options& options);
Action declare_prices(Options& options);
Action declare_serve(Options& options);
Action declare_tokens(Options& options);
Action declare_usage(Options& options);
Action declare_simulate(Options& options);

}  // namespace tokenweir::cli
