// Words a shortage as a refusal: which limit, whose, whether waiting helps and for how long. Pure.
#pragma once

#include "admission/book.hpp"

namespace tokenweir {

// `until_a_hold_ends` is the caller's estimate, and is used only where other requests are in the way.
Refusal explain(const Shortage& shortage, Duration until_a_hold_ends);

}  // namespace tokenweir
