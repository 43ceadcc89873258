// What is remembered of tasks, besides their counters.
#pragma once

#include <memory>

#include "core/usage_record.hpp"

namespace tokenweir {

class Context;
class Snapshot;

// Thread-safe.
class Tasks {
 public:
  Tasks(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  ~Tasks();
  void reload(const std::shared_ptr<const Snapshot>& snapshot);

  // Sets the parent of a model or tool call whose record has its task, before it is admitted.
  void link(UsageRecord& record, bool is_model_call);
};

}  // namespace tokenweir
