// Refusals as Anthropic's clients expect them. Pure.
#pragma once

#include <string>

#include "core/refusal.hpp"

namespace tokenweir::anthropic {

// {"type":"error","error":{"type","message","code"}}, with "param" and "limit" where one is the cause.
std::string error_body(const Refusal& refusal);

}  // namespace tokenweir::anthropic
