#include "gateway/submission.hpp"

#include "config/plan.hpp"

namespace tokenweir {

void Submission::read() {
  auto parsed = format.read_request(body);
  if (auto* malformed = std::get_if<Refusal>(&parsed)) {
    refusal = std::move(*malformed);
    return;
  }
  request = std::move(std::get<0>(parsed));

  auto chosen = choose_model(snapshot->policy(), key, request->model());
  if (auto* barred = std::get_if<Refusal>(&chosen)) {
    refusal = std::move(*barred);
    return;
  }
  model = std::get<const Model*>(chosen);

  // Counting goes some way past the limit, so that a client which is a little over learns by how much.
  const Tokens stop_above = input_limit(model->terms, key.rules, request->prompts()) * 2 + Tokens{100'000};
  ask = request->measure(counting_for(*model), stop_above);
}

}  // namespace tokenweir
