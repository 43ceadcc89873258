// Time as a value. Decisions take it as an argument; only I/O shells read a clock.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace tokenweir {

using namespace std::chrono_literals;

using Duration = std::chrono::microseconds;
// UTC, for the ledger and for records.
using Time = std::chrono::sys_time<Duration>;
// Monotonic, for timeouts.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline Instant instant_now() {
  return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
}

// UTC that never moves back: if the system clock is set back, this runs on from where it was. Thread-safe.
Time utc_now();

constexpr double seconds_in(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// "2027-02-28T15:00:00Z", with milliseconds if there are any.
std::string time_text(Time time);
// Reads RFC 3339, or a date alone as its first moment in UTC.
std::optional<Time> parse_time(std::string_view text);
// Rounds up, in the style of OpenAI's reset headers: "20ms", "1.5s", "6m0s", "2h0m5s".
std::string duration_text(Duration duration);

}  // namespace tokenweir
