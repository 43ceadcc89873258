#include "cli/admin_client.hpp"

namespace tokenweir::cli {

// UNBUILT
void AdminClient::declare(Options&) {}
std::string AdminClient::call(std::string_view, std::string_view, std::string_view, std::string_view) const {
  return url_;
}

}  // namespace tokenweir::cli
