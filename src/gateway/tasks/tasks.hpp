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
  void reload(const std::shared_ptr<const Snapshot>& /*snapshot*/) {}

  // Sets the parent of a model or tool call whose record has its task, before it is admitted. A tool call's
  // is its task's last model call. A model call's is the one that was last, in the parent task, when its task
  // began.
  void link(UsageRecord& record, bool is_model_call);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tokenweir
