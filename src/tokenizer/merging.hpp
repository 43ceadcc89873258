// The textbook method: merge the pair of lowest rank until none is left. Pieces that miss the cache are rare
// words, whose merges lie in cold memory, so they take turns: each one's loads arrive while the others work.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "tokenizer/instructions.hpp"
#include "tokenizer/merge.hpp"

namespace tokenweir::bpe {

// A piece part-way through merging. Byte i is at place i + 1, between two places that hold `no_token`.
class Merging {
 public:
  void start(const Vocabulary& vocabulary, std::string_view piece) {
    const auto size = static_cast<int>(piece.size());
    reset(vocabulary, size);
    for (int place = 1; place < size; ++place) {
      tokens_[place] = vocabulary.byte_token(piece[place - 1]);
      offers_[place] = offer(vocabulary.merged_bytes(piece[place - 1], piece[place]), place);
    }
    tokens_[size] = vocabulary.byte_token(piece.back());
  }

  template <class Merges>
  void start(const Merges& merges, std::span<const Rank> tokens) {
    const auto size = static_cast<int>(tokens.size());
    reset(merges, size);
    std::ranges::copy(tokens, &tokens_[1]);
    for (int place = 1; place < size; ++place)
      offers_[place] = offer(merges.ask(tokens[place - 1], tokens[place]).merged(), place);
  }

  // Makes one merge, or returns false if there is none.
  template <class Merges>
  [[gnu::always_inline]] bool step(const Merges& merges) {
    Offer best = no_offer;
    for (int first = 0; first < blocks_ * block; first += block) {
      for (int place = first; place < first + block; ++place) best = std::min(best, offers_[place]);
    }
    const Offer left = offers_[left_place_] = offer(left_.merged(), left_place_);
    const Offer right = offers_[right_place_] = offer(right_.merged(), right_place_);
    best = std::min({best, left, right});
    if (best >= no_offer) return false;

    const auto place = static_cast<int>(static_cast<Rank>(best) % places);
    const int absorbed = next_start(place);
    starts_ ^= std::uint64_t{1} << absorbed;
    --count_;
    left_place_ = place - 1 - std::countl_zero(starts_ << (places - place));
    right_place_ = place;
    offers_[left_place_] = offers_[place] = offers_[absorbed] = no_offer;
    const Rank token = tokens_[place] = merges.made_by(static_cast<Rank>(best) / places);
    left_ = merges.ask(tokens_[left_place_], token);
    right_ = merges.ask(token, tokens_[next_start(place)]);
    return true;
  }

  std::size_t count() const { return count_; }

 private:
  static constexpr int places = longest_short_piece + 2;
  static constexpr int block = 16;

  // The merge of a token with the next, ordered by rank and then by place.
  using Offer = std::int32_t;
  static constexpr Offer no_offer = no_token * places;
  static Offer offer(Rank merged, int place) { return static_cast<Offer>(merged) * places + place; }

  template <class Merges>
  void reset(const Merges& merges, int size) {
    count_ = size;
    starts_ = ~std::uint64_t{0};
    blocks_ = size / block + 1;
    offers_.fill(no_offer);
    tokens_[0] = tokens_[size + 1] = no_token;
    left_place_ = right_place_ = 0;
    left_ = right_ = merges.ask(no_token, no_token);
  }

  int next_start(int place) const { return place + 1 + std::countr_zero(starts_ >> (place + 1)); }

  std::array<Offer, places> offers_;
  std::array<Rank, places> tokens_;
  std::uint64_t starts_;  // A bit for each place where a token starts.
  std::size_t count_;
  int blocks_;
  // The two pairs that the last merge made, still on their way from memory.
  int left_place_, right_place_;
  MergeQuestion left_, right_;
};

// Takes at most `most_short_pieces`, each of them started.
template <class Merges>
void merge_in_turns(const Merges& merges, std::span<Merging> all) {
  with_instructions([&]<Instructions>() __attribute__((always_inline)) {
    for (std::uint64_t unfinished = (std::uint64_t{1} << all.size()) - 1; unfinished != 0;) {
      for (std::uint64_t turns = unfinished; turns != 0; turns &= turns - 1) {
        const int index = std::countr_zero(turns);
        if (!all[index].step(merges)) unfinished ^= std::uint64_t{1} << index;
      }
    }
  });
}

}  // namespace tokenweir::bpe
