// The parse step, and the counting half of the bound step. It is the only work whose cost a client chooses,
// so for a large or compressed body it is done off the I/O threads.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gateway/abuse/sketch.hpp"
#include "gateway/buffers.hpp"
#include "gateway/prefix/marks.hpp"
#include "gateway/reuse/keys.hpp"
#include "gateway/snapshot.hpp"
#include "gateway/tasks/task.hpp"
#include "net/decoder.hpp"

namespace tokenweir {

// A request's body and what was read from it. It owns or keeps alive all that it needs, so it can be handed
// to another thread. It is never moved, because `request` views `body`.
class Submission {
 public:
  Submission(std::shared_ptr<const Snapshot> under, std::shared_ptr<const Key> from, const Format& in,
             BufferBudget& budget)
      : snapshot{std::move(under)},
        owned_key{std::move(from)},
        key{*owned_key},
        format{in},
        lease{budget, key.tenant->name, snapshot->policy().edge} {}

  // Sets the fields after `body`, in order, as far as it gets before a refusal. It may be read again
  // for another model.
  void read() { refusal = try_to_read(); }

  // For when it will not be sent again.
  void let_go_of_body() {
    request.reset();
    std::string{}.swap(body);
  }

  Counting counting() const { return snapshot->counting_for(*model); }

  std::shared_ptr<const Snapshot> snapshot;
  std::shared_ptr<const Key> owned_key;
  const Key& key;
  const Format& format;
  BufferLease lease;
  std::unique_ptr<net::Decoder> decoder;  // Null if the body is not compressed.
  std::string body;

  std::unique_ptr<ParsedRequest> request;
  // Where the route says which model it is, these two are set beforehand.
  std::string model_name;
  const Model* model = nullptr;
  Ask ask;
  PrefixMarks prefix_marks;
  TaskReading task;  // This and the next are begun from the head.
  ReuseKeys reuse_keys;
  RequestSketch sketch;
  std::optional<Refusal> refusal;

 private:
  std::optional<Refusal> try_to_read();
  std::optional<Refusal> decode();
  std::optional<Refusal> inspect();

  bool inspected_ = false;
};

}  // namespace tokenweir
