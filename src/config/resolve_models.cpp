// Fills in what the file leaves out of its models, from their names and from the price file.
#include <algorithm>

#include "config/draft.hpp"
#include "config/known_models.hpp"
#include "config/price_file.hpp"
#include "core/text.hpp"

namespace tokenweir::config {
namespace {

// An engine serves open models under any name that its operator likes, so a name there says nothing.
bool goes_by_known_names(const Upstream& upstream) {
  return is_provider(upstream.kind) || upstream.kind == UpstreamKind::compatible;
}

std::optional<PriceFile> read_price_file(const Field& field, Draft& draft) {
  const auto path = field.path();
  if (!path) return std::nullopt;
  draft.policy.price_file = *path;
  if (!draft.reads_files) return std::nullopt;
  const auto bytes = read_file(*path, max_price_file);
  auto file = bytes.value ? PriceFile::parse(*bytes.value) : bytes.fault;
  if (!file.value) field.reject(file.fault.cause + "; `tokenweir prices update` fetches a new one");
  draft.price_file_failed = !file.value;
  return std::move(file.value);
}

class Resolver {
 public:
  Resolver(const Field& root, Draft& draft)
      : draft_{draft}, policy_{draft.policy}, file_{read_price_file(root["price_file"], draft)} {
    for (const Upstream& upstream : policy_.upstreams) {
      const Field field = root["upstreams"][upstream.name]["price_provider"];
      if (!root["price_file"]) field.error("has no effect without price_file");
      if (!file_ || (!field && !goes_by_known_names(upstream))) continue;
      const PriceList& list = lists_[&upstream] = file_->list_of(upstream.price_provider);
      if (list.empty()) field.reject("is not a provider in the price file, such as groq or azure/eu");
    }
  }

  void resolve() {
    // Patterns are copied as they were written, so they go first.
    for (ModelPattern& pattern : policy_.model_patterns) {
      if (pattern.model->upstream == nullptr || !pattern.model->upstream_model.empty()) continue;
      add_listed_names(*pattern.model);
      if (!goes_by_known_names(*pattern.model->upstream)) continue;
      for (const KnownModel& known : known_models())
        pattern.known.push_back(&derive(*pattern.model, &known, nullptr));
    }
    for (Model& model : policy_.models) {
      if (model.upstream == nullptr) continue;
      const std::string& name = model.upstream_model.empty() ? model.name : model.upstream_model;
      const PriceList& list = lists_[model.upstream];
      const auto listed = list.find(name);
      complete(model, name.ends_with('*') ? nullptr : known_at(*model.upstream, name),
               listed == list.end() ? nullptr : listed->second);
    }
  }

 private:
  static const KnownModel* known_at(const Upstream& upstream, std::string_view name) {
    return goes_by_known_names(upstream) ? find_known_model(name) : nullptr;
  }

  // Only a name that the file has letter for letter takes its price: one snapshot may cost twice another.
  void add_listed_names(const Model& pattern) {
    const bool has_own_price = !draft_.written_models.at(&pattern).prices.empty();
    for (const auto& [name, listed] : lists_[pattern.upstream]) {
      if (listed->prices.empty() && !has_own_price) continue;
      const Model* serving = policy_.find_model(name);
      if (serving == nullptr || &serving->as_written() != &pattern) continue;
      policy_.models_by_name[name] = &derive(pattern, known_at(*pattern.upstream, name), listed);
      draft_.patterns_with_prices.insert(&pattern);
    }
  }

  const Model& derive(const Model& pattern, const KnownModel* known, const ListedModel* listed) {
    Model& model = policy_.pattern_models.emplace_back(pattern);
    model.pattern = &pattern;
    model.limits.limits.clear();
    complete(model, known, listed);
    return model;
  }

  void complete(Model& model, const KnownModel* known, const ListedModel* listed) const {
    const Draft::WrittenModel& written = draft_.written_models.at(&model.as_written());
    ModelTerms& terms = model.terms;
    model.tokenizer =
        written.tokenizer.value_or(std::string{known != nullptr ? known->tokenizer : "estimate"});
    terms.exact_tokenizer = model.tokenizer != "estimate";
    terms.reasoning = written.reasoning.value_or(known != nullptr && known->reasoning);
    if (known != nullptr) terms.images = known->images;
    if (listed != nullptr && !terms.context_window) terms.context_window = listed->context_window;
    if (listed != nullptr && !terms.max_output_tokens) terms.max_output_tokens = listed->max_output_tokens;

    const PriceSheet& prices = written.prices.empty() && listed != nullptr ? listed->prices : written.prices;
    model.priced = !prices.empty();
    set_prices(terms, prices,
               model.upstream->kind == UpstreamKind::anthropic || (known != nullptr && known->is_claude()));
  }

  Draft& draft_;
  Policy& policy_;
  std::optional<PriceFile> file_;
  std::map<const Upstream*, PriceList> lists_;
};

}  // namespace

void resolve_models(const Field& root, Draft& draft) { Resolver{root, draft}.resolve(); }

}  // namespace tokenweir::config
