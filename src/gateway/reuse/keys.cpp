#include "gateway/reuse/keys.hpp"

namespace tokenweir {

// UNBUILT
void read_reuse_keys(const Key&, const Format&, json::LazyRoot&, ReuseKeys&) {}

}  // namespace tokenweir
