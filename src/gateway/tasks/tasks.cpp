#include "gateway/tasks/tasks.hpp"

#include <mutex>

#include "gateway/context.hpp"

namespace tokenweir {
namespace {

constexpr Duration ageing_interval = 1h;

struct Links {
  std::string started_by;  // Request ids; either may be empty.
  std::string last_model_call;
};

// One tenant's tasks. Those that have had no call since it last aged are forgotten when it next does.
class RecentTasks {
 public:
  bool empty() const { return recent_.empty() && older_.empty(); }
  void age() { older_ = std::exchange(recent_, {}); }

  Links& enter(std::string_view task) {
    constexpr std::size_t most_recent = 2048;
    if (const auto found = recent_.find(task); found != recent_.end()) return found->second;
    const Links* known = find(task);
    Links links = known != nullptr ? *known : Links{.started_by = starter_of(task)};
    if (recent_.size() == most_recent) age();
    return recent_[std::string{task}] = std::move(links);
  }

 private:
  const Links* find(std::string_view task) const {
    for (const auto* half : {&recent_, &older_}) {
      if (const auto found = half->find(task); found != half->end()) return &found->second;
    }
    return nullptr;
  }

  std::string starter_of(std::string_view task) const {
    for (std::size_t slash = task.rfind('/'); slash != std::string_view::npos; slash = task.rfind('/')) {
      task = task.substr(0, slash);
      const Links* ancestor = find(task);
      if (ancestor != nullptr && !ancestor->last_model_call.empty()) return ancestor->last_model_call;
    }
    return "";
  }

  StringMap<Links> recent_;
  StringMap<Links> older_;
};

}  // namespace

struct Tasks::State {
  explicit State(net::Loop& loop) : ageing{loop, [this] { age(); }} { ageing.set_in(ageing_interval); }

  void age() {
    ageing.set_in(ageing_interval);
    const std::lock_guard lock{mutex};
    for (auto& [tenant, tasks] : by_tenant) tasks.age();
    absl::erase_if(by_tenant, [](const auto& each) { return each.second.empty(); });
  }

  net::Timer ageing;
  std::mutex mutex;
  StringMap<RecentTasks> by_tenant;
};

Tasks::Tasks(Context& chores, const std::shared_ptr<const Snapshot>& /*snapshot*/)
    : state_{std::make_unique<State>(chores.loop)} {}

Tasks::~Tasks() = default;

void Tasks::link(UsageRecord& record, bool is_model_call) {
  if (record.task.empty()) return;
  const std::lock_guard lock{state_->mutex};
  Links& links = state_->by_tenant[record.tenant].enter(record.task);
  record.parent_id =
      is_model_call || links.last_model_call.empty() ? links.started_by : links.last_model_call;
  if (is_model_call) links.last_model_call = record.request_id;
}

}  // namespace tokenweir
