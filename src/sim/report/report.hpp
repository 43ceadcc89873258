// A study, written out. Pure; the same study always gives the same bytes.
#pragma once

#include "sim/study.hpp"

namespace tokenweir::sim {

std::string text_report(const Study& study);
std::string json_report(const Study& study);
// One page that makes no requests and runs no script.
std::string html_report(const Study& study);

// Passes on one line for each attempt of a trial, as the usage export would have it.
void write_records(const Study& study, const Trial& trial,
                   const std::function<void(std::string_view)>& write);

}  // namespace tokenweir::sim
