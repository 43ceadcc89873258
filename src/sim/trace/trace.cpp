#include "sim/trace/trace.hpp"

namespace tokenweir::sim {

void Trace::sort_by_time() {
  if (std::ranges::is_sorted(requests, {}, &Request::time)) return;
  std::vector<std::pair<Time, std::size_t>> order;
  order.reserve(requests.size());
  for (const Request& request : requests) order.emplace_back(request.time, order.size());
  std::ranges::sort(order);
  std::vector<Request> sorted;
  sorted.reserve(requests.size());
  for (const auto& [time, index] : order) sorted.push_back(requests[index]);
  requests = std::move(sorted);
}

}  // namespace tokenweir::sim
