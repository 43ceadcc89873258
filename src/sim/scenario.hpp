// Built-in workloads: four honest tenants and one offender, sized to the engines that they will run on. Pure.
#pragma once

#include "sim/fleet.hpp"
#include "sim/trace/trace.hpp"

namespace tokenweir::sim {

// "flood, long-context-hog, ...".
std::string scenario_names();

// Its requests name no model, and are sized for `model`. Throws std::runtime_error for an unknown name.
Trace make_scenario(std::string_view name, const Model& model, const EngineOptions& engine,
                    std::uint64_t seed);

}  // namespace tokenweir::sim
