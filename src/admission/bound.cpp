#include "admission/bound.hpp"

#include <fmt/core.h>

namespace tokenweir {
namespace {

constexpr Tokens no_limit{largest_amount};

// Clients match this phrasing, which is OpenAI's, to know when to compact their history.
Refusal too_long(Tokens limit, Tokens input) {
  return {.code = ErrorCode::context_length_exceeded,
          .message = fmt::format("This model's maximum context length is {} tokens. However, your messages "
                                 "resulted in {} tokens. Please reduce the length of the messages.",
                                 limit.n, input.n),
          .param = "messages"};
}

// An estimate is no ground for a verdict on the window, so the upstream gives it.
Tokens enforced_window(const ModelTerms& model) {
  return model.exact_tokenizer ? model.context_window.value_or(no_limit) : no_limit;
}

// Engines refuse a cap that passes their window by a single token, so allow for their count being higher.
Tokens room_for_output(Tokens window, const InputSize& prompt) {
  constexpr Tokens template_allowance{256};
  const Tokens likely_most =
      std::min(prompt.upper, prompt.best + Tokens{prompt.best.n / 2} + template_allowance);
  const Tokens left = window - prompt.best;
  // An estimate that fills the window may be wrong; the upstream will say.
  if (left <= Tokens{0}) return Tokens{divide_up(window.n, 16)};
  return std::max(window - likely_most, Tokens{divide_up(left.n, 2)});
}

// The largest cap at which the output takes no more than a quarter of any enforced limit, nor more than half
// of what the input leaves of it.
Tokens modest_cap(const Claims& claims, const ModelTerms& model, const Bound& bound) {
  const Quantities of_input = measure({.input = bound.input.best},
                                      model.prices.worst_cost(bound.input.upper, Tokens{0}), model.weights);
  constexpr Tokens sample{1'000'000};
  const Quantities per_sample =
      measure({.output = sample}, model.prices.worst_cost(Tokens{0}, sample), model.weights);
  Tokens cap = no_limit;
  for (const Claim& claim : claims) {
    for (const Limit& limit : claim.set->limits) {
      const bool grows_with_output = counts_tokens(limit.meter) || limit.meter == Meter::spend;
      if (limit.shadow || !grows_with_output || per_sample[limit.meter] == 0) continue;
      const Wide left = Wide{limit.capacity} - of_input[limit.meter];
      const Wide quarters = left > 0 ? std::min<Wide>(limit.capacity, 2 * left) : limit.capacity;
      cap = std::min(cap,
                     Tokens{saturate(quarters * sample.n / 4 / per_sample[limit.meter] / bound.sequences)});
    }
  }
  return std::max(cap, Tokens{1});
}

Tokens output_cap(const Ask& ask, const ModelTerms& model, const RequestRules& rules, const Claims& claims,
                  const Bound& bound) {
  Tokens cap = std::min(rules.max_output_tokens, model.max_output_tokens.value_or(no_limit));
  cap = std::min(cap, ask.output_cap ? *ask.output_cap : modest_cap(claims, model, bound));
  if (!model.context_window) return cap;
  const bool clients_own_fits =
      cap == ask.output_cap && cap <= *model.context_window - ask.longest_prompt.best;
  return clients_own_fits ? cap : std::min(cap, room_for_output(*model.context_window, ask.longest_prompt));
}

}  // namespace

Tokens input_limit(const ModelTerms& model, const RequestRules& rules, std::int64_t prompts) {
  return std::min(rules.max_input_tokens.value_or(no_limit), enforced_window(model) * prompts);
}

std::variant<Bound, Refusal> bound_request(const Ask& ask, const ModelTerms& model, const RequestRules& rules,
                                           const Claims& claims) {
  if (ask.choices > rules.max_choices) {
    return Refusal{.code = ErrorCode::request_exceeds_limit,
                   .message = fmt::format("The request asks for {} choices, and max_choices allows {}.",
                                          ask.choices, rules.max_choices),
                   .param = "n"};
  }
  if (rules.max_input_tokens && ask.input.best > *rules.max_input_tokens) {
    return too_long(std::min(*rules.max_input_tokens, enforced_window(model)), ask.input.best);
  }
  const Tokens least_output{ask.choices > 0 ? 1 : 0};
  if (const Tokens window = enforced_window(model);
      window != no_limit && ask.longest_prompt.best + least_output > window) {
    return too_long(window, ask.longest_prompt.best);
  }

  Bound bound{.input = ask.input, .sequences = ask.choices * ask.prompts};
  if (model.context_window) {
    bound.input.upper = std::min(bound.input.upper, *model.context_window * ask.prompts);
  }
  bound.input.best = std::min(bound.input.best, bound.input.upper);
  if (bound.sequences > 0) bound.output_cap = output_cap(ask, model, rules, claims, bound);
  bound.money = model.prices.worst_cost(bound.input.upper, bound.output_ceiling());
  return bound;
}

}  // namespace tokenweir
