#include "gateway/abuse/sketch.hpp"

namespace tokenweir {

// UNBUILT
RequestSketch sketch_request(const Policy&, const Format&, json::LazyRoot&) { return {}; }

}  // namespace tokenweir
