// Writes a file so that it appears whole or not at all.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tokenweir::cli {

// Throws std::system_error, whose code is `file_exists` if there is one and `replace` is false.
void write_whole_file(const std::string& path, std::string_view text, std::filesystem::perms permissions,
                      bool replace);

}  // namespace tokenweir::cli
