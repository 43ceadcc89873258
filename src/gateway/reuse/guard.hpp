// What embeddings are bad at telling apart. Pure.
#pragma once

#include <string>
#include <string_view>

namespace tokenweir::reuse {

// A question's numbers and signs in their order, then its negations and its words of direction. Two questions
// share an answer only if these are equal. It knows English, so any word beyond ASCII is taken whole.
std::string guard_of(std::string_view question);

}  // namespace tokenweir::reuse
