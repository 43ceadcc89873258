#include "gateway/prefix/marks.hpp"

namespace tokenweir {

// UNBUILT
PrefixMarks mark_prefixes(const Upstream&, const Format&, json::LazyRoot&) { return {}; }

}  // namespace tokenweir
