// Reads what an upstream answered: its account of the usage, and the output itself. Any thread may call.
#pragma once

#include "protocol/format.hpp"
#include "protocol/json/document.hpp"
#include "protocol/openai/route.hpp"

namespace tokenweir::openai {

// Empty if `usage` is null or malformed.
std::optional<TokenUsage> read_usage(json::Value usage);

// Counts the output in one element of `choices`, of a whole answer or of a chunk.
Tokens count_choice(json::Value choice, const Tokenizer& tokenizer);

// Whether an answer or a chunk is an error in spite of its status.
bool is_error(json::Value answer);

// As Format::read_answer.
AnswerFacts read_answer(Route route, std::string_view body, const Counting& counting);

}  // namespace tokenweir::openai
