// When a calendar window's mark must move. Pure.
//
// A mark is a figure on disk that a crash raises the window's use to. Work starts only while settled + held
// is within the mark, so a crash can over-count but never forget.
#pragma once

#include <cstdint>

#include "admission/counter.hpp"

namespace tokenweir {

// Whether work that is held on `counter` may start. Buckets, gauges and shadow limits need no mark.
bool is_covered(const Counter& counter, std::int64_t mark);

// Whether the mark should be raised now: half of its lead is gone, or all of it.
bool is_running_out(const Counter& counter, std::int64_t mark);

// The mark to store in place of `mark`. It leads use by 1% of the cap, and is raised only when it is running
// out, because only raising it needs a sync.
std::int64_t next_mark(const Counter& counter, std::int64_t mark);

// The mark to store at a clean stop: it covers only work that is still running.
std::int64_t final_mark(const Counter& counter);

}  // namespace tokenweir
