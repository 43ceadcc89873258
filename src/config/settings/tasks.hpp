// What bounds a task, besides its counters. Plain values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/time.hpp"

namespace tokenweir {

// `per_task`, less its meters, which are in Key::task_limits.
struct TaskRules {
  std::optional<Duration> deadline;
  std::int64_t max_depth = 8;  // A task with no parent has depth 1.
  std::optional<std::int64_t> max_repeats;
  std::vector<std::string> may_repeat;  // Names or patterns of tools whose repeats are no loop.
  bool required = false;
  bool shadow = false;  // Its owner's `mode`.
  // A task's counters are forgotten this long after its first call. At least the deadline.
  Duration expires = 24h;
};

}  // namespace tokenweir
