// How many tokens a piece of audio can be. Pure.
#pragma once

#include <optional>
#include <string_view>

#include "admission/bound.hpp"

namespace tokenweir {

// Takes a file in base64, as the inside of a JSON string. Empty unless it is MP3 or uncompressed WAV, since
// other formats can pack hours into a few bytes.
std::optional<InputSize> audio_tokens(std::string_view written_base64);

}  // namespace tokenweir
