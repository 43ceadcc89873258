// Models, their prices, and the KV pools that their shapes give.
#include <algorithm>

#include <fmt/core.h>

#include "config/draft.hpp"

namespace tokenweir::config {
namespace {

constexpr std::string_view hub_prefix = "hf:";

// Of one token, at the largest shape among each upstream's models.
using KvBytes = absl::flat_hash_map<const Upstream*, Bytes>;

std::optional<NanoUsd> read_price(const Field& field) {
  constexpr NanoUsd implausibly_cheap{500'000};
  const auto price = field.parse(parse_price);
  if (price > NanoUsd{0} && price < implausibly_cheap) {
    field.warn("looks like the price of one token, but prices are in USD for a million tokens");
  }
  return price;
}

WrittenPrices read_prices(const Field& map) {
  return {.input = read_price(map.required("input")),
          .output = read_price(map.required("output")),
          .cached_input = read_price(map["cached_input"]),
          .cache_write = read_price(map["cache_write"]),
          .cache_write_1h = read_price(map["cache_write_1h"]),
          .reasoning = read_price(map["reasoning"]),
          .audio_input = read_price(map["audio_input"]),
          .audio_output = read_price(map["audio_output"])};
}

void read_service_tier(const Field& map, const std::string& tier, PriceSheet& sheet) {
  if (!map) return;
  sheet[{tier, Tokens{0}}] = read_prices(map);
  for (const Field& entry : map["above"].entries()) {
    const auto size = parse_count(entry.key()).value;
    if (!size || *size == 0) {
      entry.error("must be a number of input tokens, such as 200k");
    } else if (!sheet.try_emplace({tier, Tokens{*size}}, read_prices(entry.as(Section::long_price))).second) {
      entry.error("is the same size as another one here");
    }
  }
}

PriceSheet read_price_sheet(const Field& field) {
  PriceSheet sheet;
  const Field map = field.as(Section::price);
  read_service_tier(map, "", sheet);
  const Field tiers = map["service_tiers"].as(Section::service_tiers);
  for (const std::string_view tier : keys_in(Section::service_tiers)) {
    read_service_tier(tiers[tier].as(Section::tier_price), std::string{tier}, sheet);
  }
  // One that is not a map has its error already.
  if (field) sheet.try_emplace(plain_prices);
  return sheet;
}

Parsed<std::int64_t> parse_tokens_a_second(std::string_view text) {
  const auto parts = split_rate(text);
  if (!parts.value) return parts.fault;
  if (parts.value->period != Period::s) return Fault{"must be in tokens a second, such as 300/s"};
  auto rate = parse_count(parts.value->amount);
  if (rate.value && (*rate.value < 1 || *rate.value > 1'000'000'000))
    return Fault{"must be from 1/s to 1B/s"};
  return rate;
}

Bytes read_kv_bytes(const Field& shape) {
  Bytes bytes{2};  // A key and a value.
  for (const char* key : {"layers", "kv_heads", "head_dim"})
    bytes = bytes * shape.required(key).count().value_or(1);
  return Bytes{shape.required("bytes").weight().value_or(Ratio{}).of(bytes.n)};
}

// Each part goes into a URL and a file's name.
Parsed<std::string> parse_hub_name(std::string_view text) {
  const auto is_part = [](std::string_view part) {
    constexpr std::size_t max_bytes = 96;
    return !part.empty() && part.size() <= max_bytes && made_of(part, "-_.") && !part.starts_with('.') &&
           part.find("..") == std::string_view::npos;
  };
  const std::size_t at = text.find('@');
  const std::string_view repository = text.substr(0, at).substr(hub_prefix.size());
  const std::size_t slash = repository.find('/');
  if (slash != std::string_view::npos && is_part(repository.substr(0, slash)) &&
      is_part(repository.substr(slash + 1)) &&
      (at == std::string_view::npos || is_part(text.substr(at + 1)))) {
    return std::string{text};
  }
  return Fault{"must be hf:ORG/NAME or hf:ORG/NAME@REVISION, in letters, digits, -, _ and single dots"};
}

std::optional<std::string> read_tokenizer(const Field& field) {
  constexpr auto built_in = std::to_array<std::string_view>({"estimate", "o200k_base", "cl100k_base"});
  const auto text = field.text();
  if (!text) return std::nullopt;
  if (text->starts_with(hub_prefix)) return field.parse(parse_hub_name);
  if (text->find_first_of("/.") != std::string::npos) {
    const auto file = field.readable_file();
    return file ? std::optional{file->string()} : std::nullopt;
  }
  if (std::ranges::count(built_in, folded(*text)) > 0) return folded(*text);
  field.reject("is not a known value, a tokenizer.json or hf:ORG/NAME; " + suggestion(*text, built_in));
  return std::nullopt;
}

void read_terms(const Field& map, ModelTerms& terms) {
  terms.context_window = map["context_window"].tokens();
  terms.max_output_tokens = map["max_output_tokens"].tokens();
  assign(terms.weights.model, map["weight"].weight());
  assign(terms.weights.output, map["output_weight"].weight(true));
  assign(terms.max_output_rate, map["max_output_rate"].parse(parse_tokens_a_second));
}

void read_model(const Field& entry, Draft& draft, KvBytes& kv_bytes) {
  Policy& policy = draft.policy;
  const Field map = entry.as(Section::model);
  Model& model = policy.models.emplace_back();
  model.name = entry.key();
  check_pattern(entry, model.name);
  model.upstream = read_upstream_name(map.required("upstream"), policy);
  assign(model.upstream_model, map["upstream_model"].name());
  if (model.upstream_model.ends_with('*')) {
    map["upstream_model"].reject("is sent as it stands; leave it out to send the name that the client used");
  }
  read_terms(map, model.terms);
  model.default_output_tokens = map["default_output_tokens"].tokens();
  draft.written_models[&model] = {read_tokenizer(map["tokenizer"]), map["reasoning"].parse(parse_flag),
                                  read_price_sheet(map["price"])};
  model.limits = {.scope = Scope::model, .name = model.name};
  draft.fill(model.limits, read_limits(map["limits"]));

  if (const Field shape = map["kv_shape"].as(Section::kv_shape)) {
    Bytes& largest = kv_bytes[model.upstream];
    largest = std::max(largest, read_kv_bytes(shape));
    const auto needs_it = [&](const Draft::KvMemory& memory) { return memory.upstream == model.upstream; };
    if (model.upstream != nullptr && std::ranges::none_of(draft.kv_memories, needs_it)) {
      shape.warn("is used only to turn kv_memory into tokens, and this model's upstream sets none");
    }
  }
  // One that is not a map has its error already; the review need not add that it has no price.
  if (map) draft.model_places[&model] = entry.place();
  if (model.name.ends_with('*')) {
    policy.model_patterns.push_back({&model});
  } else {
    policy.models_by_name[model.name] = &model;
  }
}

void size_kv_pool(const Draft::KvMemory& memory, const KvBytes& kv_bytes) {
  const auto per_token = kv_bytes.find(memory.upstream);
  if (per_token == kv_bytes.end()) {
    memory.field.error("needs a kv_shape on a model of this upstream, to tell how many tokens it holds");
  } else if (memory.size < per_token->second) {
    memory.field.reject(fmt::format("is less than the {} bytes that one token takes", per_token->second.n));
  } else {
    memory.upstream->pool.replicas[memory.replica].capacity.kv_tokens =
        Tokens{memory.size.n / per_token->second.n};
  }
}

}  // namespace

void read_models(const Field& root, Draft& draft) {
  KvBytes kv_bytes;
  for (const Field& entry : required_entries(root, "models")) read_model(entry, draft, kv_bytes);
  std::ranges::sort(draft.policy.model_patterns, std::greater{},
                    [](const ModelPattern& pattern) { return pattern.model->name.size(); });
  for (const Draft::KvMemory& memory : draft.kv_memories) size_kv_pool(memory, kv_bytes);
}

}  // namespace tokenweir::config
