// How answers lie in the store, and how replicas tell each other who is making one.
#pragma once

#include <memory>

#include "gateway/call/call_state.hpp"
#include "gateway/reuse/flights.hpp"
#include "store/shelf.hpp"

namespace tokenweir::reuse {

std::string rack_of(Purpose purpose);
ShelfKey answer_key(const Place& place);
// It has a value while a client waits for the answer at another replica.
ShelfKey demand_key(const Place& place);

// Says that this replica is making the answer, until it is destroyed or has not been renewed for a while.
// Thread-safe. The shelf must outlive it.
class Marker {
 public:
  static constexpr Duration renew_every = 4s;

  Marker(Shelf& shelf, Place place, const Digest& fingerprint)
      : shelf_{shelf}, place_{std::move(place)}, fingerprint_{fingerprint} {}
  Marker(const Marker&) = delete;
  Marker& operator=(const Marker&) = delete;
  ~Marker();

  void renew();

 private:
  Shelf& shelf_;
  Place place_;
  Digest fingerprint_;
};

// Looks for an answer in the store. Used on its loop's thread alone; it must last as long as the call.
class Search {
 public:
  // What it does, in a shared store, about an answer that another replica may be making.
  enum class Manner { ignore, await, await_or_claim };

  struct Result {
    SharedAnswer answer;
    std::shared_ptr<Marker> marker;  // If it claimed.
    bool is_other_request = false;   // The one in flight has another fingerprint.
    bool has_failed = false;         // So nothing is known.
  };

  explicit Search(CallState& call) : call_{call} {}

  // One at a time. `done` runs later, unless the call has ended.
  void start(Place place, const Digest& fingerprint, Manner manner, Later<Result> done);
  void cancel() { timer_.cancel(); }

 private:
  struct Sighting {
    ShelfAnswer answer;
    std::shared_ptr<Marker> won;
  };

  void fetch();
  void on_fetched(Result result);
  void try_marker();
  void on_marker(Sighting sighting);
  void finish(Result result);

  CallState& call_;
  Place place_;
  Digest fingerprint_{};
  Manner manner_ = Manner::ignore;
  Later<Result> done_;
  std::shared_ptr<Marker> marker_;
  Duration pause_{};
  net::Timer timer_{call_.context.loop, [this] {
                      if (!call_.ended) try_marker();
                    }};
};

}  // namespace tokenweir::reuse
