// The answers that can be given again: those in flight, and those that are stored.
#pragma once

#include <memory>

namespace tokenweir {

class Context;
class Snapshot;

// Thread-safe.
class Answers {
 public:
  Answers(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  ~Answers();
  void reload(const std::shared_ptr<const Snapshot>& snapshot);
};

}  // namespace tokenweir
