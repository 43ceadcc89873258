// Tables that the build generates from data/tokenizers. They are read-only pages of the binary, so they
// need no loading and take memory only once touched.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tokenizer/piece_cache.hpp"

extern "C" {
extern const std::uint8_t tokenweir_character_kinds[];  // A `Kinds` bit for each code point.
extern const std::byte tokenweir_cl100k_base[];         // From `build_vocabulary`.
extern const std::byte tokenweir_o200k_base[];
extern const tokenweir::bpe::WholeTokens tokenweir_cl100k_base_whole;
extern const tokenweir::bpe::WholeTokens tokenweir_o200k_base_whole;
}
