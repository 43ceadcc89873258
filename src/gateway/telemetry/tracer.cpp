#include "gateway/telemetry/tracer.hpp"

#include <mutex>

#include "gateway/snapshot.hpp"
#include "gateway/telemetry/outbox.hpp"
#include "gateway/telemetry/span.hpp"
#include "gateway/telemetry/trace_context.hpp"

namespace tokenweir {
namespace {

constexpr Duration longest_gathering = 1s;
constexpr std::size_t full_batch = 1024 * 1024;

}  // namespace

// Used on the thread for chores, apart from `add`.
class Tracer::Batch {
 public:
  explicit Batch(Context& chores) : chores_{chores} {}

  void configure(const std::optional<TraceSettings>& settings) {
    outbox_.set_destination(settings ? &settings->otlp : nullptr);
    if (settings) service_name_ = settings->service_name;
  }

  void add(std::string_view span) {
    const std::lock_guard lock{mutex_};
    if (spans_.empty()) chores_.loop.post([this] { next_.set_in(longest_gathering); });
    spans_.append(spans_.empty() ? "" : ",").append(span);
    if (spans_.size() >= full_batch) hand_over_locked();
  }

 private:
  void hand_over_locked() {
    chores_.loop.post([this, spans = std::exchange(spans_, {})] {
      if (!spans.empty()) outbox_.post({.body = trace_export_body(service_name_, spans)});
    });
  }

  Context& chores_;
  std::string service_name_;
  Outbox outbox_{chores_, {.name = "otlp", .most_letters = 32, .most_per_sender = 32, .tries = 4}};
  net::Timer next_{chores_.loop, [this] {
                     const std::lock_guard lock{mutex_};
                     hand_over_locked();
                   }};
  std::mutex mutex_;
  std::string spans_;
};

Tracer::Tracer(Context& chores, const std::shared_ptr<const Snapshot>& snapshot)
    : batch_{std::make_unique<Batch>(chores)} {
  reload(snapshot);
}

Tracer::~Tracer() = default;

void Tracer::reload(const std::shared_ptr<const Snapshot>& snapshot) {
  batch_->configure(snapshot->policy().watch->tracing);
}

void Tracer::observe(const UsageRecord& record, const Particulars& particulars) {
  const TraceContext* trace = particulars.trace;
  if (trace == nullptr || !trace->sampled || trace->span_id.empty()) return;
  std::string span;
  append_span(span, record, particulars);
  batch_->add(span);
}

}  // namespace tokenweir
