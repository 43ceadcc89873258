// What the meter step is told beside a record, and never stores. It views all that it names.
#pragma once

#include <optional>
#include <string_view>

#include "core/usage_record.hpp"

namespace tokenweir {

struct Arrival;
struct Model;
struct RequestSketch;
struct TraceContext;

struct Particulars {
  const Arrival* arrival = nullptr;  // Null for a stranger.
  std::string_view ip;
  const Model* model = nullptr;
  const RequestSketch* sketch = nullptr;
  const TraceContext* trace = nullptr;
  std::optional<Duration> retry_after;  // What a refusal told the client.
  bool goes_on = false;                 // Another record of the same request will follow.
};

}  // namespace tokenweir
