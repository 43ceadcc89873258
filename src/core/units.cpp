#include "core/units.hpp"

#include <cstdlib>

#include "core/text.hpp"

namespace tokenweir {

std::string usd_digits(NanoUsd amount) {
  constexpr std::int64_t per_dollar = 1'000'000'000;
  const std::int64_t size = std::abs(amount.n);
  std::string digits(amount.n < 0 ? 1 : 0, '-');
  append_number(digits, size / per_dollar);
  append_number(digits += '.', size % per_dollar, 9);
  return digits;
}

std::string usd_text(NanoUsd amount) {
  std::string digits = usd_digits(amount);
  const std::size_t cents_end = digits.find('.') + 3;
  while (digits.size() > cents_end && digits.back() == '0') digits.pop_back();
  return digits.insert(amount.n < 0 ? 1 : 0, "$");
}

}  // namespace tokenweir
