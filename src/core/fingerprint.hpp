// Tells texts apart within one process, many times as fast as SHA-256. Thread-safe.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace tokenweir {

// GHASH under a key that is made at start. Nobody can choose two texts that have the same one, as long as no
// fingerprint ever leaves the process.
using Fingerprint = std::array<std::uint8_t, 16>;

// Of the parts joined together.
Fingerprint fingerprint(std::initializer_list<std::string_view> parts);

}  // namespace tokenweir
