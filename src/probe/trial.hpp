// One measuring request, and what came of it. Plain values.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/time.hpp"
#include "core/usage.hpp"

namespace tokenweir::probe {

struct Trial {
  std::string prompt;  // In ASCII.
  Tokens cap;
};

// How far past its cap an answer may run, as with speculative decoding, before the cap counts as ignored.
inline constexpr Tokens cap_slack{8};

struct Sample {
  enum class Ending {
    answered,
    overloaded,  // Turned away for now, at no cost.
    refused,     // Turned away or never sent, at no cost.
    broken,      // It may have cost anything.
  };

  Ending ending = Ending::answered;
  TokenUsage usage;  // As the upstream reported it.
  Duration time{};   // From sending to the answer's end.
  std::string fault;
};

// Sends all the trials at once, waits for them, and gives a sample for each, in their order.
using Sender = std::function<std::vector<Sample>(std::span<const Trial>)>;

}  // namespace tokenweir::probe
