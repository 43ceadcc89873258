// Sorts 64 bytes at once, so that ASCII text can be split with few branches. A plain value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace tokenweir::bpe {

// A set of places in a window: bit i stands for byte i.
using Places = std::uint64_t;

constexpr Places after(Places places, int distance = 1) { return places << distance; }
constexpr Places before(Places places) { return places >> 1; }
constexpr Places run_starts(Places places) { return places & ~after(places); }

// The sets stop short of the first byte that is not ASCII.
struct AsciiWindow {
  static constexpr std::size_t size = 64;

  // Requires a text of at least `size` bytes.
  explicit AsciiWindow(std::string_view text) {
    const char* bytes = text.data();
    const Places ascii = between(bytes, 0, 127);
    const Places known = ascii & ~(ascii + 1);
    upper = known & between(bytes, 'A', 'Z');
    lower = known & between(bytes, 'a', 'z');
    digit = known & between(bytes, '0', '9');
    space = known & between(bytes, ' ', ' ');
    newline = known & (between(bytes, '\n', '\n') | between(bytes, '\r', '\r'));
    blank = space | (known & between(bytes, '\t', '\r') & ~newline);
    symbol = known & ~(upper | lower | digit | newline | blank);
    apostrophe = known & between(bytes, '\'', '\'');
    slash = known & between(bytes, '/', '/');
  }

  Places upper, lower, digit, newline, blank, symbol;  // The kinds.
  Places space, apostrophe, slash;

 private:
  [[gnu::always_inline]] static Places between(const char* bytes, char least, char most) {
    Places found = 0;
#ifdef __SSE2__
#pragma GCC unroll 4
    for (std::size_t at = 0; at < size; at += sizeof(__m128i)) {
      const __m128i part = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + at));
      const __m128i offset = _mm_sub_epi8(part, _mm_set1_epi8(least));
      const __m128i capped = _mm_min_epu8(offset, _mm_set1_epi8(static_cast<char>(most - least)));
      found |= static_cast<Places>(_mm_movemask_epi8(_mm_cmpeq_epi8(offset, capped))) << at;
    }
#else
    for (std::size_t at = 0; at < size; ++at) found |= Places{bytes[at] >= least && bytes[at] <= most} << at;
#endif
    return found;
  }
};

}  // namespace tokenweir::bpe
