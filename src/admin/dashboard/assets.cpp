#include "admin/dashboard/assets.hpp"

// ccache sees the directive and declines to cache this file, so a changed asset is never missed.
#define TOKENWEIR_ASSET(name, path, file) \
  asm(".pushsection .rodata\n"            \
      ".globl tokenweir_asset_" #name     \
      "\n"                                \
      "tokenweir_asset_" #name            \
      ":\n"                               \
      ".incbin \"" file                   \
      "\"\n"                              \
      ".byte 0\n"                         \
      ".popsection");                     \
  extern "C" const char tokenweir_asset_##name[];
#include "dashboard_assets.inc"
#undef TOKENWEIR_ASSET

namespace tokenweir::dashboard {

std::vector<Asset> assets() {
  return {
#define TOKENWEIR_ASSET(name, path, file) {path, tokenweir_asset_##name},
#include "dashboard_assets.inc"
  };
}

}  // namespace tokenweir::dashboard
