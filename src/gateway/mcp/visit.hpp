// What the steps of one MCP request share. Used on its loop's thread alone.
#pragma once

#include <memory>
#include <string>

#include "gateway/arrival.hpp"
#include "gateway/context.hpp"
#include "gateway/mcp/board.hpp"
#include "gateway/mcp/responder.hpp"
#include "gateway/telemetry/trace_context.hpp"
#include "protocol/mcp/message.hpp"
#include "store/shelf.hpp"

namespace tokenweir::mcp {

// nginx's code for a client that left before it was answered.
inline constexpr int left_status = 499;

Refusal store_failed();

// A request's body. It stands alone, so that another thread can read a large one.
struct Letter {
  Letter(BufferBudget& budget, const Arrival& arrival)
      : snapshot{arrival.snapshot},
        key{arrival.key},
        lease{budget, key->tenant->name, snapshot->policy().edge} {}

  const std::shared_ptr<const Snapshot> snapshot;
  const std::shared_ptr<const Key> key;
  BufferLease lease;
  std::string body;
  Message message;
};

class Visit {
 public:
  Visit(Context& on, Board& shared_board, net::Exchange& exchange, Arrival how);

  const Policy& policy() const { return arrival.snapshot->policy(); }
  const Key& key() const { return *arrival.key; }
  const Message& message() const { return letter->message; }
  Caller caller() const { return {&key(), record.user, arrival.subscriber, record.task}; }
  Shelf& shelf() const;
  // What a request of this session goes by on the board.
  std::string name_of_request(std::string_view id) const;

  // Takes only a request credit, and never waits.
  Ticket light_ticket();
  // Notes what the ledger answered, and gives its refusal if it is one.
  const Refusal* note(const Verdict& verdict);
  void note_shadow(const std::optional<LimitName>& limit);
  void note_error(const Refusal& error);

  // Stores and meters the record of a request that has no hold.
  void record_unadmitted(Outcome outcome, int status, std::optional<Duration> retry_after = {});
  void record_refusal(const Refusal& refusal);
  void meter(bool goes_on = false, std::optional<Duration> retry_after = {});

  // Each of these is the request's last step. A tool call hears of an error as a tool's.
  void answer(int status, const Payload& payload);
  void answer_empty(int status);
  void answer_error(const Refusal& error, Effect effect = Effect::not_run);
  // These two record it too.
  void refuse(const Refusal& refusal);
  void reject(const Rejection& rejection);

  // From here to its last step, it goes on whether or not its client stays.
  void detach();

  // Gives a callback for any thread, which runs `step` on this loop unless the request has ended.
  template <class Value>
  Later<Value> then(absl::AnyInvocable<void(Value)> step) {
    return [this, &loop = context.loop, weak = life, next = std::move(step)](Value value) mutable {
      loop.post([this, weak, run = std::move(next), given = std::move(value)]() mutable {
        if (const auto alive = weak.lock(); alive && !ended_) run(std::move(given));
      });
    };
  }
  bool has_ended() const { return ended_; }

  Context& context;
  Board& board;
  Arrival arrival;  // Renewed after a long wait. The letter keeps the first policy alive.
  const Instant arrived = instant_now();
  const TraceContext trace;
  UsageRecord record;
  Responder responder;
  const std::shared_ptr<Letter> letter;  // Not to be touched while another thread reads it.
  std::weak_ptr<net::Handler> life;      // What owns this.

  const McpServer* server = nullptr;
  bool is_tool_call = false;
  const Tool* tool = nullptr;           // Set once it is known that the caller may use it.
  Duration max_wait = Duration::max();  // In the queue, by its client's word.
  std::string id;                       // Of the JSON-RPC request, as written, once that is known.
  std::string session;                  // Empty if it is in none.
  std::string upstream_headers;  // Whole lines. They start with those that any message of the session has.
  std::size_t common_headers_size = 0;

 private:
  void end(int status, std::string_view message);

  Rates rates_;
  bool detached_ = false;
  bool ended_ = false;
};

}  // namespace tokenweir::mcp
