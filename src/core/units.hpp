// Quantities that must not be mixed up, as distinct types. Plain values.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace tokenweir {

using Wide = __int128_t;

// No parsed or computed amount passes this, so a few of them can be added without overflow.
inline constexpr std::int64_t largest_amount = 1'000'000'000'000'000'000;

constexpr std::int64_t saturate(Wide value) {
  return static_cast<std::int64_t>(std::clamp<Wide>(value, -largest_amount, largest_amount));
}

// Requires dividend >= 0 and divisor > 0.
constexpr std::int64_t divide_up(Wide dividend, Wide divisor) {
  return saturate((dividend + divisor - 1) / divisor);
}

// Arithmetic saturates, so an absurd request is refused as too large instead of wrapping to a small one.
template <class Unit>
struct Amount {
  std::int64_t n = 0;

  constexpr auto operator<=>(const Amount&) const = default;
  constexpr Amount operator+(Amount other) const { return {saturate(Wide{n} + other.n)}; }
  constexpr Amount operator-(Amount other) const { return {saturate(Wide{n} - other.n)}; }
  constexpr Amount operator*(std::int64_t times) const { return {saturate(Wide{n} * times)}; }
  constexpr Amount& operator+=(Amount other) { return *this = *this + other; }
  constexpr Amount& operator-=(Amount other) { return *this = *this - other; }
};

using Tokens = Amount<struct TokenUnit>;
using NanoUsd = Amount<struct MoneyUnit>;
using Bytes = Amount<struct ByteUnit>;

constexpr Bytes kibibytes(std::int64_t count) { return Bytes{1024} * count; }
constexpr Bytes mebibytes(std::int64_t count) { return kibibytes(1024) * count; }
constexpr Bytes size_in_bytes(std::string_view bytes) { return {static_cast<std::int64_t>(bytes.size())}; }

// A weight or a share, exact to a millionth.
struct Ratio {
  static constexpr std::int64_t one = 1'000'000;
  std::int64_t millionths = one;

  static constexpr Ratio whole(std::int64_t count) { return {count * one}; }
  static constexpr Ratio percent(std::int64_t count) { return {count * one / 100}; }

  constexpr auto operator<=>(const Ratio&) const = default;
  // Rounds up. Requires amount >= 0.
  constexpr std::int64_t of(std::int64_t amount) const { return divide_up(Wide{amount} * millionths, one); }
  constexpr double value() const { return static_cast<double>(millionths) / one; }
};

// Every digit, for programs: "0.121500000".
std::string usd_digits(NanoUsd amount);
// As few digits as are exact, for people: "$0.1215", "$50.00".
std::string usd_text(NanoUsd amount);

}  // namespace tokenweir
