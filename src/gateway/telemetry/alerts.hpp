// Tells the operator's webhook what needs a person.
#pragma once

#include <memory>
#include <string>

#include "gateway/particulars.hpp"

namespace tokenweir {

class Context;
class Snapshot;

struct Alert {
  std::string type;  // "approval.requested". The names are public.
  std::string tenant;
  std::string text;            // A sentence for people. Names in it need no escaping.
  std::string details = "{}";  // A JSON object, which never holds a secret or a prompt.
};

// Thread-safe.
class Alerts {
 public:
  Alerts(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  ~Alerts();
  void reload(const std::shared_ptr<const Snapshot>& snapshot);

  // Does nothing without a webhook. It never blocks.
  void announce(Alert alert);
  void observe(const UsageRecord& record, const Particulars& particulars);

 private:
  class Watch;
  std::unique_ptr<Watch> watch_;
};

}  // namespace tokenweir
