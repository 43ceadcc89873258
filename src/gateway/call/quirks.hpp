// Where what an engine shows of an attempt understates the work that it did. Pure.
#pragma once

#include <algorithm>

#include "admission/settlement.hpp"
#include "core/upstream_kind.hpp"

namespace tokenweir::quirks {

// llama.cpp answers 500 after generating everything, if it cannot parse what it generated.
inline Ending ending_of(int error_status, UpstreamKind kind) {
  return error_status == 500 && kind == UpstreamKind::llama_cpp ? Ending::unknown
                                                                : ending_of_error(error_status);
}

// For several sequences, llama.cpp reports the usage of only one. It may also stand behind another kind.
inline bool reports_too_little(const TokenUsage& usage, const Bound& bound, UpstreamKind kind) {
  if (bound.sequences <= 1) return false;
  return kind == UpstreamKind::llama_cpp ||
         (kind == UpstreamKind::compatible && usage.input * 3 < bound.input.best);
}

// Corrects what was observed of an attempt whose upstream had sent nothing for `silence` when it ended.
inline void allow_for(UpstreamKind kind, const Bound& bound, Duration silence, Observed& observed) {
  observed.engine_cancels = cancels_on_disconnect(kind);
  // llama.cpp sends nothing while its output is not valid UTF-8, so silence does not mean that it is idle.
  if (kind == UpstreamKind::llama_cpp) observed.since_drained = std::max(observed.since_drained, silence);
  if (observed.reported && reports_too_little(*observed.reported, bound, kind)) {
    observed.reported.reset();
    // The work is over, so the time that it took bounds it.
    observed.engine_cancels = true;
    observed.ending = Ending::unknown;
  }
}

}  // namespace tokenweir::quirks
