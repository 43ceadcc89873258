// Reads the load of vLLM, SGLang or llama.cpp from its Prometheus metrics. Pure.
#pragma once

#include <optional>
#include <string_view>

#include "admission/ticket.hpp"

namespace tokenweir {

// Over a metric's label sets, counts are summed and the largest KV use is taken. Samples that are negative
// or not numbers are passed over. Empty if the text has no metric that we know.
std::optional<EngineReport> read_engine_metrics(std::string_view prometheus_text);

}  // namespace tokenweir
