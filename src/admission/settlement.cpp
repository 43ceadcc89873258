#include "admission/settlement.hpp"

namespace tokenweir {
namespace {

// An upstream is taken to stop within this long of being told.
constexpr Duration time_to_stop = 1s;

Tokens most_generated_in(Duration time, const Bound& bound, const ModelTerms& model) {
  const Wide token_microseconds = Wide{(time + time_to_stop).count()} * model.max_output_rate;
  return Tokens{divide_up(token_microseconds, Duration{1s}.count())} * bound.sequences;
}

// Output that was seen is paid for even above the ceiling.
Tokens most_output(const Observed& observed, const Bound& bound, const ModelTerms& model) {
  Tokens most = bound.output_ceiling();
  if (observed.ending == Ending::cut) {
    const Duration unseen = model.reasoning ? observed.since_sent : observed.since_drained;
    most = std::min(most, observed.output_seen + most_generated_in(unseen, bound, model));
  } else if (observed.engine_cancels) {
    most = std::min(most, most_generated_in(observed.since_sent, bound, model));
  }
  return std::max(most, observed.output_seen);
}

}  // namespace

Charge charge_for(const Observed& observed, const Bound& bound, const ModelTerms& model) {
  if (observed.reported) {
    const TokenUsage usage = observed.reported->consistent();
    return {usage, model.prices.cost(usage), Basis::reported};
  }
  if (observed.ending == Ending::no_work) return {};

  TokenUsage usage{.input = bound.input.best, .output = observed.output_seen};
  if (observed.ending == Ending::finished) {
    // With no account from a reasoning model, what it thought unseen is bounded only by time.
    const Observed as_if_cut{
        .ending = Ending::cut, .output_seen = usage.output, .since_sent = observed.since_sent};
    const Tokens paid_output = model.reasoning ? most_output(as_if_cut, bound, model) : usage.output;
    return {usage, model.prices.cost({.input = usage.input, .output = paid_output}), Basis::estimated};
  }
  const Tokens output = most_output(observed, bound, model);
  if (observed.ending == Ending::unknown) usage.output = output;
  return {usage, model.prices.worst_cost(bound.input.upper, output), Basis::estimated};
}

Ending ending_of_error(int status) {
  // These come from something between us and the engine that gave up waiting for it.
  const bool gave_up = status == 408 || status == 502 || status == 504 || status == 524;
  return gave_up ? Ending::unknown : Ending::no_work;
}

}  // namespace tokenweir
