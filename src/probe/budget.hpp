// Sends trials only if the most that they can use fits what is left. No I/O of its own; for one thread.
#pragma once

#include <optional>
#include <utility>

#include "probe/trial.hpp"

namespace tokenweir::probe {

class Budget {
 public:
  // What a chat template may add to a prompt, until the first answer shows a bound of its own.
  static constexpr Tokens unknown_template{1500};

  Budget(Tokens total, Sender send) : total_{total}, send_{std::move(send)} {}

  // Empty, with nothing sent, if they don't all fit. A sample that used more than was reserved for it comes
  // back as broken.
  std::optional<std::vector<Sample>> spend(std::span<const Trial> trials);

  // No tokenizer makes more than a token of a byte.
  Tokens most_input(const Trial& trial) const {
    return Tokens{std::ssize(trial.prompt)} + template_.value_or(unknown_template);
  }
  // A trial whose usage is unknown counts as all that was reserved for it.
  const TokenUsage& used() const { return used_; }
  std::int64_t requests() const { return requests_; }

 private:
  void settle(const Trial& trial, Sample& sample);

  Tokens total_;
  Sender send_;
  std::optional<Tokens> template_;
  TokenUsage used_;
  std::int64_t requests_ = 0;
};

}  // namespace tokenweir::probe
