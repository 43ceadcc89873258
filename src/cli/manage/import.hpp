// `tenants import`: sends a file of any size in batches.
#pragma once

#include "cli/manage/call.hpp"

namespace tokenweir::cli::manage {

// The body's `file` names the file.
void import_tenants(Call& call);

}  // namespace tokenweir::cli::manage
