#include "fake_engine/engine.hpp"

#include <utility>

#include "fake_engine/generation.hpp"
#include "fake_engine/reports.hpp"
#include "net/server.hpp"

namespace tokenweir {
namespace {

using fake::respond;
using fake::respond_error;

constexpr std::string_view json_type = "application/json";

void refuse(net::Exchange& exchange, const Refusal& refusal) {
  respond_error(exchange, status_of(refusal.code), name_of(refusal.code), refusal.message);
}

std::optional<fake::Route> route_at(std::string_view path) {
  if (path == "/v1/chat/completions") return fake::Route::chat;
  if (path == "/v1/completions") return fake::Route::completions;
  if (path == "/v1/embeddings") return fake::Route::embeddings;
  return std::nullopt;
}

class Control final : public net::Handler {
 public:
  Control(FakeEngineOptions& options, net::Exchange& exchange) : options_{options}, exchange_{exchange} {}

  void on_body(std::string body) override {
    if (const auto complaint = fake::apply_control(body, options_.script, options_.bypass)) {
      respond_error(exchange_, 400, complaint->code, complaint->message);
    } else {
      respond(exchange_, 200, json_type, "{}");
    }
  }
  void on_bad_body(Refusal refusal) override { refuse(exchange_, refusal); }
  void on_lost(net::Loss /*loss*/) override {}

 private:
  FakeEngineOptions& options_;
  net::Exchange& exchange_;
};

}  // namespace

class FakeEngine::Routes final : public net::Service {
 public:
  Routes(net::Loop& loop, const Endpoint& endpoint, FakeEngineOptions options)
      : engine_{loop, std::move(options)},
        // It is for the gateway to cut off slow readers and idle connections.
        server_{loop, *this, {.max_body = mebibytes(128), .idle_timeout = 1h, .slow_reader_timeout = 1h}},
        listener_{loop, endpoint, [this](net::Accepted accepted) { server_.adopt(std::move(accepted)); }} {}

  Endpoint endpoint() const { return listener_.endpoint(); }

  void on_request(net::Exchange& exchange) override {
    const net::RequestHead& head = exchange.head();
    // As in vLLM, /metrics needs no key.
    if (head.path() != "/metrics" && !has_key(head)) {
      refuse(exchange, {ErrorCode::invalid_api_key, "That is not the fake engine's API key."});
    } else if (!(head.method == "POST" && post(exchange)) && !(head.method == "GET" && get(exchange))) {
      refuse(exchange, {ErrorCode::not_found, "The fake engine has no such route."});
    }
  }
  void on_bad_request(net::Exchange& exchange, const Refusal& refusal) override { refuse(exchange, refusal); }

 private:
  bool has_key(const net::RequestHead& head) const {
    const std::string& key = engine_.options.api_key;
    return key.empty() || head.headers.find("authorization") == "Bearer " + key;
  }

  // These two say whether there is such a route.
  bool post(net::Exchange& exchange) {
    const std::string_view path = exchange.head().path();
    if (const auto route = route_at(path)) {
      exchange.read_body(std::make_shared<fake::Generation>(engine_, exchange, *route));
    } else if (path == "/fake/control") {
      exchange.read_body(std::make_shared<Control>(engine_.options, exchange));
    } else if (path == "/fake/resume") {
      for (const auto& [id, generation] : engine_.in_slots) generation->resume();
      respond(exchange, 200, json_type, "{}");
    } else {
      return false;
    }
    return true;
  }

  bool get(net::Exchange& exchange) const {
    const std::string_view path = exchange.head().path();
    if (path == "/v1/models") {
      respond(exchange, 200, json_type, fake::model_list(engine_.options));
    } else if (path == "/metrics") {
      respond(exchange, 200, "text/plain; version=0.0.4", fake::metrics_text(engine_));
    } else if (path == "/fake/record") {
      respond(exchange, 200, json_type, fake::record_json(engine_, instant_now()));
    } else {
      return false;
    }
    return true;
  }

  fake::EngineState engine_;
  net::Server server_;
  net::Listener listener_;
};

FakeEngine::FakeEngine(net::Loop& loop, const Endpoint& endpoint, FakeEngineOptions options)
    : routes_{std::make_unique<Routes>(loop, endpoint, std::move(options))} {}

FakeEngine::~FakeEngine() = default;

Endpoint FakeEngine::endpoint() const { return routes_->endpoint(); }

}  // namespace tokenweir
