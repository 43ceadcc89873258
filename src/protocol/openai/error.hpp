// Refusals as OpenAI's clients expect them. Pure.
#pragma once

#include <string>

#include "core/refusal.hpp"

namespace tokenweir::openai {

// {"error":{"message","type","param","code"}}, with "limit" if a limit is the cause.
std::string error_body(const Refusal& refusal);
// {"scope","name","meter","period"}, with "model" if the limit has one.
std::string limit_object(const LimitName& limit);
// The "tokenweir" object with which a stream of any format says that a limit stopped it.
std::string limit_notice(const Refusal& limit);

}  // namespace tokenweir::openai
