// The reuse step: answers a call from another's answer if it can, and otherwise lets others share this one's.
// Used on its loop's thread alone.
#pragma once

#include <optional>

#include "gateway/call/course.hpp"
#include "gateway/reuse/cache_visit.hpp"
#include "gateway/reuse/grace.hpp"
#include "gateway/reuse/lead.hpp"
#include "gateway/reuse/replay.hpp"
#include "gateway/reuse/tee.hpp"

namespace tokenweir::reuse {

// First it looks for an earlier sending of the same request, and then in the caches. What it is given must
// outlive it, and it must last as long as the call.
class Shortcut final : private Tee::Owner, private Grace::Owner {
 public:
  // `set_out` starts the course.
  Shortcut(CallState& call, Course& course, net::Task set_out)
      : call_{call},
        course_{course},
        set_out_{std::move(set_out)},
        keys_{std::move(call.submission->reuse_keys)} {}

  // Requires a submission that was read without a refusal.
  void start();
  void on_client_drained() { replay_.pump(); }
  void on_client_lost(Outcome outcome);

 private:
  void board();
  void join(std::shared_ptr<Flight> flight);
  void ask_whose_key();
  std::optional<Refusal> refusal_after(const Search::Result& result) const;
  void on_news();
  void on_searched(Search::Result result);
  void replay(const SharedAnswer& answer, bool is_failure);
  void on_too_large();
  void visit_cache();
  void go_upstream();
  void start_recording();
  void on_seats_changed();
  bool earns_grace(Outcome loss) const;

  void on_recorded(Flight::State state, const SharedAnswer& answer) override;
  bool has_company() const override;
  Instant wanted_until() const override;
  void give_up(Outcome outcome) override;

  bool has_key() const { return keys_.repeat == ReuseKeys::Repeat::by_key; }

  CallState& call_;
  Course& course_;
  net::Task set_out_;
  const ReuseKeys keys_;

  std::optional<Flight::Seat> seat_;  // If it repeats a request that is in flight here.
  std::optional<Lead> lead_;          // Otherwise, if it can be repeated.
  std::optional<Flight> own_flight_;  // What is recorded into without a lead.
  Search search_{call_};
  Replay replay_{call_};
  std::unique_ptr<CacheVisit> visit_;
  std::optional<Tee> tee_;
  Grace grace_{call_, *this};
  Instant expected_back_;
  bool has_asked_ = false;
};

}  // namespace tokenweir::reuse
