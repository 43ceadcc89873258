// A built-in workload with an offender for each pattern of abuse. All of it is synthetic. Pure.
#pragma once

#include "admission/terms.hpp"
#include "sim/trace/trace.hpp"

namespace tokenweir::sim {

inline constexpr std::string_view abuse_scenario_name = "abuse";

// Its requests name no model, and are sized to stay within `model` and `rules`.
Trace make_abuse_scenario(const ModelTerms& model, const RequestRules& rules, std::uint64_t seed);

}  // namespace tokenweir::sim
