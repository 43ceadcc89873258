#include "tokenizer/byte_pair_tokenizer.hpp"

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "tokenizer/characters.hpp"
#include "tokenizer/merge.hpp"
#include "tokenizer/piece_cache.hpp"

namespace tokenweir::bpe {
namespace {

std::atomic<std::size_t> tokenizers_made{0};

bool is_well_formed(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const Character next = character_at(text, at);
    if (!next.well_formed) return false;
    at += next.size;
  }
  return true;
}

std::string repaired(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; at < text.size();) {
    const Character next = character_at(text, at);
    out += next.well_formed ? text.substr(at, next.size) : "\xEF\xBF\xBD";
    at += next.size;
  }
  return out;
}

}  // namespace

BytePairTokenizer::BytePairTokenizer(Splitter split, Vocabulary vocabulary)
    : split_{split}, vocabulary_{vocabulary}, cache_index_{tokenizers_made++} {}

Tokens BytePairTokenizer::count_up_to(std::string_view text, Tokens stop_above) const {
  PieceCache& cache = this_threads_cache();
  const auto most = static_cast<std::size_t>(std::max<std::int64_t>(stop_above.n, 0));
  const auto tokens = [](std::size_t count) { return Tokens{static_cast<std::int64_t>(count)}; };
  std::size_t total = 0;
  PieceEnds ends;
  while (!text.empty()) {
    const std::size_t at_least = total + 1 + (text.size() - 1) / vocabulary_.longest_token();
    if (at_least > most) return tokens(at_least);
    const std::size_t pieces = split_(text, ends);
    std::size_t start = 0;
    for (std::size_t index = 0; index < pieces; start = ends[index++]) {
      const std::string_view piece{text.data() + start, ends[index] - start};
      if (piece.size() > PieceCache::longest_piece) [[unlikely]] {
        total += count_uncached(piece);
        if (total > most) return tokens(total);
        continue;
      }
      const PieceCache::Entry key = PieceCache::key(piece.data(), piece.size(), text.size() - start);
      std::size_t count = cache.find(key);
      if (count == 0) [[unlikely]] {
        count = count_uncached(piece);
        // Only ill-formed text, which grows when repaired, could have more tokens than an entry can say.
        if (count <= PieceCache::longest_piece) cache.insert(key, count);
      }
      total += count;
    }
    text.remove_prefix(start);
  }
  return tokens(total);
}

std::size_t BytePairTokenizer::count_uncached(std::string_view piece) const {
  return is_well_formed(piece) ? count_merged(vocabulary_, piece)
                               : count_merged(vocabulary_, repaired(piece));
}

PieceCache& BytePairTokenizer::this_threads_cache() const {
  thread_local std::vector<std::unique_ptr<PieceCache>> caches;
  if (cache_index_ >= caches.size()) caches.resize(cache_index_ + 1);
  std::unique_ptr<PieceCache>& cache = caches[cache_index_];
  if (!cache) cache = std::make_unique<PieceCache>();
  return *cache;
}

}  // namespace tokenweir::bpe
