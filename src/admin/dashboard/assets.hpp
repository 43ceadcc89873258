// The files of the top-level dashboard/ folder, and Chart.js, as the build found them.
#pragma once

#include <string_view>
#include <vector>

namespace tokenweir::dashboard {

struct Asset {
  std::string_view path;  // Where it is served.
  std::string_view bytes;
};

std::vector<Asset> assets();

}  // namespace tokenweir::dashboard
