// A file's bytes, however an editor saved them, as text that a YAML parser reads rightly. Pure.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "config/report.hpp"

namespace tokenweir::config {

// UTF-8 with no byte order mark and with LF line ends; empty if there was an error to report.
std::optional<std::string> source_text(std::string_view bytes, Report& report);

// Counted from 1; empty past the end.
std::string_view line_of(std::string_view text, int number);

}  // namespace tokenweir::config
