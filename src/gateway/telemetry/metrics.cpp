#include "gateway/telemetry/metrics.hpp"

#include <array>
#include <mutex>
#include <set>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace tokenweir {
namespace {

using Counters = prometheus::Family<prometheus::Counter>;
using Histograms = prometheus::Family<prometheus::Histogram>;

// Tenants after the first so many share one label. The usage API has them all.
constexpr std::size_t most_tenant_labels = 1000;
constexpr std::string_view other_tenants = "(other)";
constexpr std::size_t most_remembered_series = 10'000;
constexpr std::size_t outcome_count = static_cast<std::size_t>(Outcome::recovered) + 1;

double dollars(NanoUsd amount) { return static_cast<double>(amount.n) / 1e9; }

void add(prometheus::Counter& counter, std::int64_t amount) {
  if (amount > 0) counter.Increment(static_cast<double>(amount));
}

}  // namespace

struct Metrics::Families {
  Counters& counters(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name("tokenweir_" + name).Help(help).Register(registry);
  }
  Histograms& histograms(const std::string& name, const std::string& help) {
    return prometheus::BuildHistogram().Name("tokenweir_" + name).Help(help).Register(registry);
  }
  std::string tenant_label(std::string_view tenant) {
    const std::lock_guard lock{mutex};
    if (tenants.size() < most_tenant_labels) tenants.emplace(tenant);
    return std::string{tenants.contains(tenant) ? tenant : other_tenants};
  }

  std::mutex mutex;
  std::set<std::string, std::less<>> tenants;
  prometheus::Registry registry;

  Counters& requests = counters("requests_total", "Requests, by how they ended.");
  Counters& refusals =
      counters("refusals_total", "Requests that the gateway refused, by error code and limit.");
  Counters& shadow_refusals =
      counters("shadow_refusals_total", "Requests that a shadow limit would have refused.");
  Counters& input = counters("input_tokens_total", "Input tokens charged, cached ones included.");
  Counters& cached_input =
      counters("cached_input_tokens_total", "Input tokens read from an upstream's cache.");
  Counters& output = counters("output_tokens_total", "Output tokens charged, reasoning included.");
  Counters& weighted = counters("weighted_tokens_total", "Weighted tokens charged.");
  Counters& spend = counters("spend_usd_total", "Money charged, in US dollars.");
  Counters& estimated = counters("estimated_spend_usd_total", "The part of spend that no upstream reported.");
  Counters& debt = counters("debt_usd_total", "The part of spend that passed its hold.");
  Counters& reloads = counters("config_reloads_total", "Reloads of the configuration, by result.");
  Histograms& estimate_error =
      histograms("input_estimate_error_ratio",
                 "How far our count of an input was from the reported one, as a fraction of that.");
  Histograms& queue_wait = histograms("queue_wait_seconds", "How long admitted requests waited.");
  Histograms& first_token =
      histograms("time_to_first_token_seconds", "From arrival to a stream's first output.");
  Histograms& duration =
      histograms("request_duration_seconds", "From arrival to the end of admitted requests.");
};

// One tenant's series for one model.
struct Metrics::Series {
  Series(Families& families, const std::string& tenant, const std::string& model)
      : labels{{"tenant", tenant}, {"model", model}},
        input{families.input.Add(labels)},
        cached_input{families.cached_input.Add(labels)},
        output{families.output.Add(labels)},
        weighted{families.weighted.Add(labels)},
        spend{families.spend.Add(labels)},
        estimated{families.estimated.Add(labels)},
        debt{families.debt.Add(labels)},
        estimate_error{families.estimate_error.Add(
            {{"model", model}},
            prometheus::Histogram::BucketBoundaries{0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1})},
        queue_wait{timing(families.queue_wait, model)},
        first_token{timing(families.first_token, model)},
        duration{timing(families.duration, model)} {}

  static prometheus::Histogram& timing(Histograms& family, const std::string& model) {
    return family.Add({{"model", model}},
                      prometheus::Histogram::BucketBoundaries{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30,
                                                              60, 120, 300, 600});
  }

  prometheus::Labels labels;
  std::array<prometheus::Counter*, outcome_count> requests{};  // Each is made when it is first needed.
  prometheus::Counter& input;
  prometheus::Counter& cached_input;
  prometheus::Counter& output;
  prometheus::Counter& weighted;
  prometheus::Counter& spend;
  prometheus::Counter& estimated;
  prometheus::Counter& debt;
  prometheus::Histogram& estimate_error;
  prometheus::Histogram& queue_wait;
  prometheus::Histogram& first_token;
  prometheus::Histogram& duration;
};

Metrics::Metrics() : families_{std::make_unique<Families>()} {
  for (const char* result : {"success", "failure"}) families_->reloads.Add({{"result", result}});
}

Metrics::~Metrics() = default;

void Metrics::count_reload(bool succeeded) {
  families_->reloads.Add({{"result", succeeded ? "success" : "failure"}}).Increment();
}

std::string Metrics::scrape(const Gauges& gauges) const {
  prometheus::Registry now;
  const auto add_to = [&](const std::string& name, const std::string& help, const prometheus::Labels& labels,
                          auto value) {
    prometheus::BuildGauge()
        .Name("tokenweir_" + name)
        .Help(help)
        .Register(now)
        .Add(labels)
        .Increment(static_cast<double>(value));
  };
  add_to("held_usd", "Money reserved by running requests, in US dollars.", {}, dollars(gauges.ledger.held));
  add_to("store_healthy", "1 while the store can be written.", {}, gauges.store_healthy);
  add_to("unwritten_records", "Usage records that are not yet on disk.", {}, gauges.ledger.unwritten_records);
  add_to("connections", "Open client connections.", {}, gauges.connections);
  add_to("buffered_bytes", "Bytes of requests and answers kept in memory.", {}, gauges.buffered.n);
  for (const LiveState::TenantState& tenant : gauges.ledger.tenants) {
    const prometheus::Labels labels{{"tenant", families_->tenant_label(tenant.tenant)}};
    add_to("requests_in_flight", "Requests that are running.", labels, tenant.in_flight);
    add_to("requests_waiting", "Requests in the queue.", labels, tenant.waiting);
  }
  for (const ReplicaLoad& load : gauges.ledger.replicas) {
    const prometheus::Labels labels{{"upstream", load.pool}, {"replica", load.replica}};
    add_to("replica_requests_in_flight", "Requests that are running on a replica.", labels, load.running);
    add_to("replica_kv_reserved_tokens", "KV tokens reserved on a replica.", labels, load.kv_reserved.n);
  }
  add(prometheus::BuildCounter()
          .Name("tokenweir_access_log_dropped_total")
          .Help("Lines that the access log could not take.")
          .Register(now)
          .Add({}),
      gauges.dropped_log_lines);

  const prometheus::TextSerializer serializer;
  return serializer.Serialize(families_->registry.Collect()) + serializer.Serialize(now.Collect());
}

Metrics::Recorder::Recorder(Metrics& metrics) : families_{*metrics.families_} {}

Metrics::Recorder::~Recorder() = default;

Metrics::Series& Metrics::Recorder::series_of(std::string_view tenant, std::string_view model) {
  key_.assign(tenant).append(1, '\0').append(model);
  if (const auto known = series_.find(key_); known != series_.end()) return *known->second;
  const std::string label = families_.tenant_label(tenant);
  if (series_.size() >= most_remembered_series) series_.clear();
  auto& series = series_[key_.assign(label).append(1, '\0').append(model)];
  if (!series) series = std::make_unique<Series>(families_, label, std::string{model});
  return *series;
}

void Metrics::Recorder::count(const UsageRecord& record, std::string_view model) {
  Series& series = series_of(record.tenant, model);
  prometheus::Counter*& requests = series.requests.at(static_cast<std::size_t>(record.outcome));
  if (requests == nullptr) {
    prometheus::Labels labels = series.labels;
    labels["outcome"] = name_of(record.outcome);
    requests = &families_.requests.Add(labels);
  }
  requests->Increment();
  if (record.attempt == 0) return;

  add(series.input, record.usage.input.n);
  add(series.cached_input, record.usage.cached_input.n);
  add(series.output, record.usage.output.n);
  add(series.weighted, record.weighted_tokens);
  series.spend.Increment(dollars(record.cost));
  if (record.basis == Basis::estimated) series.estimated.Increment(dollars(record.cost));
  if (record.cost > record.held) series.debt.Increment(dollars(record.cost - record.held));
  if (const std::int64_t reported = record.usage.input.n; record.basis == Basis::reported && reported > 0) {
    series.estimate_error.Observe(static_cast<double>(std::abs(record.counted_input.n - reported)) /
                                  static_cast<double>(reported));
  }
  series.queue_wait.Observe(seconds_in(record.queued));
  if (record.first_token) series.first_token.Observe(seconds_in(*record.first_token));
  series.duration.Observe(seconds_in(record.duration));
}

void Metrics::Recorder::count_refusal(std::string_view tenant, const Refusal& refusal) {
  const LimitName limit = refusal.limit.value_or(LimitName{});
  families_.refusals
      .Add({{"tenant", families_.tenant_label(tenant)},
            {"code", std::string{name_of(refusal.code)}},
            {"scope", limit.scope},
            {"meter", limit.meter}})
      .Increment();
}

void Metrics::Recorder::count_shadow_refusal(std::string_view tenant, const LimitName& limit) {
  families_.shadow_refusals
      .Add({{"tenant", families_.tenant_label(tenant)}, {"scope", limit.scope}, {"meter", limit.meter}})
      .Increment();
}

}  // namespace tokenweir
