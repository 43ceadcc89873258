#include "gateway/tasks/task.hpp"

namespace tokenweir {

// UNBUILT
std::variant<std::string, Refusal> named_task(const Key&, const net::Headers&) { return ""; }
std::optional<Refusal> read_task_from_head(const Key&, const net::Headers&, TaskReading&) { return {}; }
std::optional<Refusal> read_task_from_body(const Key&, const Format&, json::LazyRoot&, TaskReading&) {
  return {};
}
void add_tool_plan(const TaskReading&, Ticket&) {}
Counts counts_used(const Ticket& ticket, const TaskReading&, const RequestRules&, const AnswerFacts&, bool) {
  return ticket.counts;
}
std::optional<Duration> task_time_left(const Key&, std::string_view, const Grant&) { return {}; }
Refusal task_out_of_time(const Key&, std::string_view) { return {.code = ErrorCode::task_budget_exceeded}; }

}  // namespace tokenweir
