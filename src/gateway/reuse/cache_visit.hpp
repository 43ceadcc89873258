// One call's look into the exact and the semantic cache, and what it leaves there. Used on its loop's thread
// alone.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gateway/reuse/lead.hpp"
#include "gateway/reuse/question_index.hpp"
#include "gateway/reuse/replay.hpp"

namespace tokenweir::reuse {

class Embedding;

// What it is given must outlive it, and it must last as long as the call.
class CacheVisit {
 public:
  // Null if the request must go round the caches. `on_miss` runs unless the call is answered or ends.
  static std::unique_ptr<CacheVisit> plan(CallState& call, const ReuseKeys& keys, Search& search,
                                          Replay& replay, net::Task on_miss);
  CacheVisit(CallState& call, const ReuseKeys& keys, Search& search, Replay& replay, net::Task on_miss,
             Tokens output_cap);

  void start();
  void cancel();

  // After a miss, where identical requests wait for this one's answer.
  Flight& flight() const { return lead_->flight(); }
  bool has_company() const { return lead_ && !lead_->is_over() && flight().seats() > 0; }
  // Stores the call's answer, if any other call could have had the same.
  void on_recorded(Flight::State state, const SharedAnswer& answer);

 private:
  void board();
  void on_news();
  void on_searched(Search::Result result);
  void embed();
  void on_counters(std::optional<std::vector<CounterView>> counters);
  void on_embedded(std::vector<float> vector);
  void on_nearest(std::optional<Digest> name);
  void offer(SharedAnswer answer, Reuse how);
  void on_reshaped(SharedAnswer answer);
  void miss();
  bool is_fit_to_store(const Answer& answer) const;

  CallState& call_;
  const ReuseKeys& keys_;
  const CacheRules& rules_;
  Search& search_;
  Replay& replay_;
  net::Task on_miss_;
  const Tokens output_cap_;
  const Place place_;

  int boardings_ = 0;
  std::optional<Flight::Seat> seat_;
  std::optional<Lead> lead_;
  Reuse offered_as_ = Reuse::none;
  std::shared_ptr<Embedding> embedding_;
  std::optional<Question> question_;  // Once it has been embedded.
};

}  // namespace tokenweir::reuse
