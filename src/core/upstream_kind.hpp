// The kinds of server that a request can be sent to.
#pragma once

#include <array>
#include <string_view>

#include "core/names.hpp"

namespace tokenweir {

enum class UpstreamKind { openai, azure, anthropic, vllm, sglang, llama_cpp, ollama, compatible };

inline constexpr auto upstream_kind_names = std::to_array<std::string_view>(
    {"openai", "azure", "anthropic", "vllm", "sglang", "llama.cpp", "ollama", "compatible"});

constexpr std::string_view name_of(UpstreamKind kind) { return name_in(upstream_kind_names, kind); }

// Whether it is known to stop unstreamed work too when its caller hangs up. llama.cpp does only if
// it is otherwise idle.
constexpr bool cancels_on_disconnect(UpstreamKind kind) { return kind == UpstreamKind::vllm; }

}  // namespace tokenweir
