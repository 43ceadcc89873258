// A call that the gateway makes in a tenant's name, to embed a question. Used on its loop's thread alone.
#pragma once

#include <memory>
#include <vector>

#include "gateway/call/course.hpp"

namespace tokenweir::reuse {

// The vector in an embeddings answer, scaled to length 1. Empty if there is no usable one. Pure.
std::vector<float> unit_vector_in(std::string_view answer);

// It is admitted, charged and recorded like any call, but never waits in a queue, is never retried and never
// falls back to another model.
class Embedding final : public net::Handler, public net::Exchange {
 public:
  using Done = Later<std::vector<float>>;

  // Null if the model can't be used. Otherwise `done` gets the vector, or an empty one on any failure.
  static std::shared_ptr<Embedding> start(const CallState& parent, const std::string& model,
                                          std::string_view text, Done done);
  Embedding(const CallState& parent, Done done);

  void cancel() { stop(Outcome::client_left); }

 private:
  void stop(Outcome outcome);
  void answer(std::vector<float> vector);

  // It is its own client, which sends nothing more and never leaves.
  void on_body(std::string /*body*/) override {}
  void on_bad_body(Refusal /*refusal*/) override {}
  void on_lost(net::Loss /*loss*/) override {}
  const net::RequestHead& head() const override { return head_; }
  const IpAddress& peer() const override { return peer_; }
  Bytes bytes_at_hand() const override { return {}; }
  void read_body(std::shared_ptr<net::Handler> /*handler*/) override {}
  void respond(int status, std::string_view headers, std::string_view body) override;
  void start_stream(int /*status*/, std::string_view /*headers*/) override {}
  void write(std::string_view /*bytes*/) override {}
  void finish(std::string_view /*last_bytes*/) override { answer({}); }
  std::size_t backlog() const override { return 0; }
  void abort() override { answer({}); }

  const net::RequestHead head_;
  const IpAddress peer_;
  Done done_;
  CallState state_;
  ResponseKeeper responses_{state_};
  Course course_{state_, responses_};
  net::Timer deadline_{state_.context.loop, [this] { stop(Outcome::deadline); }};
};

}  // namespace tokenweir::reuse
