// The bodies of /v1/models, as Anthropic's clients expect them. Pure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tokenweir::anthropic {

std::string model_object(std::string_view id);
// All in one page.
std::string model_list(const std::vector<std::string_view>& ids);

}  // namespace tokenweir::anthropic
