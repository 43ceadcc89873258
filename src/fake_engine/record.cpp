#include "fake_engine/record.hpp"

namespace tokenweir::fake {
namespace {

JsonObject& write_totals(JsonObject& json, const Totals& totals) {
  return json.number("started", totals.started)
      .number("input_tokens", totals.input.n)
      .number("output_tokens", totals.output.n);
}

}  // namespace

Totals& Record::start(const Job& job) {
  if (recent_.size() == most_recent) recent_.pop_front();
  recent_.push_back({job.model, job.user, job.input, job.cap});
  const bool has_room = models_.size() < most_models || models_.contains(job.model);
  Totals& totals = has_room ? models_[job.model] : models_["(other)"];
  ++totals.started;
  totals.input += job.input;
  return totals;
}

void Record::end(Ending ending) {
  switch (ending) {
    case Ending::completed:
      ++completed_;
      break;
    case Ending::cancelled:
      ++cancelled_;
      break;
    case Ending::failed:
      ++failed_;
      break;
  }
}

Totals Record::totals() const {
  Totals sum;
  for (const auto& [model, totals] : models_) {
    sum.started += totals.started;
    sum.input += totals.input;
    sum.output += totals.output;
  }
  return sum;
}

void Record::write(JsonObject& json) const {
  std::string models = "{";
  for (const auto& [model, totals] : models_) {
    if (models.size() > 1) models += ',';
    append_json_string(models, model);
    JsonObject entry{models += ':'};
    write_totals(entry, totals).close();
  }
  std::string recent = "[";
  for (const Start& start : recent_) {
    if (recent.size() > 1) recent += ',';
    JsonObject entry{recent};
    entry.text("model", start.model).text("user", start.user).number("input_tokens", start.input.n);
    entry.raw("cap", start.cap ? std::to_string(start.cap->n) : "null").close();
  }
  json.number("received", received_);
  write_totals(json, totals())
      .number("completed", completed_)
      .number("cancelled", cancelled_)
      .number("failed", failed_)
      .raw("models", models + '}')
      .raw("recent", recent + ']');
}

}  // namespace tokenweir::fake
