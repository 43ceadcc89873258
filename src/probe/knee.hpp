// Searches for the most requests that an engine runs at once before they slow down. Pure.
#pragma once

#include <cstdint>
#include <optional>

namespace tokenweir::probe {

// A request is late if it takes this many times as long as it would alone. One that waits for another's
// slot takes twice as long.
inline constexpr double late_slowdown = 1.5;

// Requests that were sent together.
struct Wave {
  std::int64_t size = 0;
  std::int64_t on_time = 0;
  std::int64_t turned_away = 0;
  double slowdown = 0;  // The 95th percentile, among those that were answered.
  double output_per_second = 0;

  bool is_good() const { return turned_away == 0 && slowdown <= late_slowdown; }
};

// Doubles the wave until one is bad twice running, then closes in to within an eighth.
class KneeSearch {
 public:
  explicit KneeSearch(std::int64_t most) : most_{most} {}

  // The size of the next wave; empty once the search is over.
  std::optional<std::int64_t> next() const;
  void note(const Wave& wave);

  std::int64_t largest_good() const { return good_; }
  std::optional<std::int64_t> smallest_bad() const { return bad_ ? std::optional{bad_->size} : std::nullopt; }

 private:
  std::int64_t most_;
  std::int64_t good_ = 1;
  std::optional<Wave> bad_;
  std::optional<std::int64_t> suspect_;  // Bad once, which may have been noise or new connections.
};

}  // namespace tokenweir::probe
