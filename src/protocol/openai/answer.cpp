#include "protocol/openai/answer.hpp"

#include <array>

#include "protocol/json/text.hpp"

namespace tokenweir::openai {
namespace {

using json::Kind;
using json::Value;

// The members that hold output or lead to it. Ids, roles, signatures and padding are not output.
constexpr auto output_members = std::to_array<std::string_view>(
    {"delta", "content", "message", "text", "refusal", "tool_calls", "function", "function_call", "custom",
     "name", "input", "summary", "thinking"});

std::optional<Tokens> read_tokens(Value value) {
  const Wide count = value.whole_number().value_or(-1);
  if (count < 0) return std::nullopt;
  return Tokens{saturate(count)};
}

Tokens count_string(Value string, const Tokenizer& tokenizer) {
  if (!string.escaped()) return string.written().empty() ? Tokens{0} : tokenizer.count(string.written());
  if (constexpr std::size_t most_retained = 4096; string.written().size() > most_retained) {
    return tokenizer.count(string.text());
  }
  thread_local std::string text;
  text.clear();
  json::append_unescaped(text, string.written());
  return tokenizer.count(text);
}

Tokens count_output(Value value, const Tokenizer& tokenizer) {
  if (!value.has_children()) return count_string(value, tokenizer);
  Tokens sum;
  for (const Value element : value.elements()) sum += count_output(element, tokenizer);
  // Upstreams send the same reasoning under several names, for the sake of old clients.
  Tokens reasoning;
  for (const auto [key, member] : value.members()) {
    if (member.is_null()) continue;
    const std::string_view name = key.written();
    if (name.starts_with("reasoning")) {
      reasoning = std::max(reasoning, count_output(member, tokenizer));
    } else if (name == "arguments") {
      sum += member.has_children() ? tokenizer.count(member.source()) : count_string(member, tokenizer);
    } else if (std::ranges::find(output_members, name) != output_members.end()) {
      sum += count_output(member, tokenizer);
    }
  }
  return sum + reasoning;
}

}  // namespace

std::optional<TokenUsage> read_usage(Value usage) {
  const std::optional<Tokens> prompt = read_tokens(usage["prompt_tokens"]);
  if (!prompt) return std::nullopt;
  const auto count_if_any = [](Value value) { return value.is_null() ? Tokens{0} : read_tokens(value); };
  const std::optional<Tokens> completion = count_if_any(usage["completion_tokens"]);
  const std::optional<Tokens> total = count_if_any(usage["total_tokens"]);
  if (!completion || !total) return std::nullopt;

  const auto part = [](Value value) { return read_tokens(value).value_or(Tokens{0}); };
  const Value input_details = usage["prompt_tokens_details"];
  return TokenUsage{.input = *prompt,
                    // Some providers bill reasoning that only the total shows.
                    .output = std::max(*completion, *total - *prompt),
                    .cached_input = part(input_details["cached_tokens"]),
                    .cache_write = std::max(part(input_details["cache_write_tokens"]),
                                            part(usage["cache_creation_input_tokens"])),
                    .reasoning = part(usage["completion_tokens_details"]["reasoning_tokens"])}
      .consistent();
}

Tokens count_choice(Value choice, const Tokenizer& tokenizer) { return count_output(choice, tokenizer); }

bool is_error(Value answer) { return !answer["error"].is_null() || answer["object"].written() == "error"; }

AnswerFacts read_answer(Route route, std::string_view body, const Counting& counting) {
  // An answer can be very large, and all that is needed of it is usually at its end.
  AnswerFacts facts{.usage =
                        read_usage(json::Document::tolerant(json::find_container(body, "usage")).root())};
  if (route == Route::embeddings) {
    if (facts.usage && facts.usage->input == Tokens{0}) facts.usage.reset();
    facts.finished = facts.usage || !json::find_container(body, "data").empty();
    return facts;
  }
  facts.finished = facts.usage.has_value();
  if (facts.usage && facts.usage->output > Tokens{0}) return facts;

  const auto document = json::Document::tolerant(body);
  const Value choices = document.root()["choices"];
  for (const Value choice : choices.elements())
    facts.output_seen += count_choice(choice, *counting.tokenizer);
  if (facts.output_seen > Tokens{0}) facts.usage.reset();
  facts.finished = facts.finished || choices.is(Kind::array);
  facts.failed = is_error(document.root());
  return facts;
}

}  // namespace tokenweir::openai
