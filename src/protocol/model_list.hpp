// The bodies of /v1/models. Pure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tokenweir {

std::string model_object(std::string_view id);
std::string model_list(const std::vector<std::string_view>& ids);

}  // namespace tokenweir
