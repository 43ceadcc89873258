// Hash maps from strings that can be searched with a std::string_view, which Debian's Abseil does not allow
// by default.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

namespace tokenweir {

struct StringHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const {
    return absl::Hash<absl::string_view>{}({text.data(), text.size()});
  }
};

template <class Value>
using StringMap = absl::flat_hash_map<std::string, Value, StringHash, std::equal_to<>>;

// Its keys and values never move.
template <class Value>
using StableStringMap = absl::node_hash_map<std::string, Value, StringHash, std::equal_to<>>;

}  // namespace tokenweir
