// Reads a tokenizer.json. Truncation, padding, the post-processor and the decoder have no part in a count.
#include <algorithm>
#include <limits>
#include <stdexcept>

#include <fmt/core.h>
#include <simdjson.h>

#include "core/text.hpp"
#include "tokenizer/characters.hpp"
#include "tokenizer/file/pipeline.hpp"

namespace tokenweir::bpe {
namespace {

using simdjson::dom::array;
using simdjson::dom::element;
using simdjson::dom::object;
using Text = std::string_view;

constexpr std::size_t most_steps = 16;
constexpr std::size_t longest_insertion = 16;
constexpr std::size_t most_growth = 64;

[[noreturn]] void refuse(Text what) { throw std::runtime_error{fmt::format("{} is not supported", what)}; }
[[noreturn]] void refuse(Text kind, Text name) { refuse(fmt::format("the {} '{}'", kind, printable(name))); }

template <class Value>
Value as(element json, Text name) {
  Value value{};
  if (json.get(value) != simdjson::SUCCESS)
    throw std::runtime_error{fmt::format("'{}' has the wrong type", name)};
  return value;
}

// Nothing for a field that is absent or null.
template <class Value>
std::optional<Value> given(object json, Text name) {
  element value;
  if (json[name].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return as<Value>(value, name);
}

template <class Value>
Value needed(object json, Text name) {
  if (const auto value = given<Value>(json, name)) return *value;
  throw std::runtime_error{fmt::format("'{}' is missing", name)};
}

bool flag(object json, Text name, bool otherwise = false) {
  return given<bool>(json, name).value_or(otherwise);
}

std::string short_text(object json, Text name, std::size_t least = 0) {
  const Text text = needed<Text>(json, name);
  if (text.size() < least || text.size() > longest_insertion)
    refuse(fmt::format("a '{}' of {} bytes", name, text.size()));
  return std::string{text};
}

// Lists the steps of a part in order, opening its sequences. The parser bounds their depth.
void flatten(object json, Text members, std::vector<object>& steps) {
  if (needed<Text>(json, "type") == "Sequence") {
    for (const element member : needed<array>(json, members))
      flatten(as<object>(member, members), members, steps);
    return;
  }
  if (steps.size() == most_steps) refuse(fmt::format("a sequence of over {} {}", most_steps, members));
  steps.push_back(json);
}

std::vector<object> steps_of(object root, Text part, Text members) {
  std::vector<object> steps;
  if (const auto json = given<object>(root, part)) flatten(*json, members, steps);
  return steps;
}

Normalizer read_normalizer(object json) {
  const Text type = needed<Text>(json, "type");
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return UnicodeForm{.composed = type.ends_with('C'), .compatible = type[2] == 'K'};
  if (type == "Prepend") return Prepend{short_text(json, "prepend")};
  if (type != "Replace") refuse("normalizer", type);
  const auto pattern = needed<object>(json, "pattern");
  if (given<Text>(pattern, "Regex")) refuse("the normalizer 'Replace' with a 'Regex'");
  return Replace{short_text(pattern, "String", 1), short_text(json, "content")};
}

SplitStep::Matches read_behavior(Text name) {
  using enum SplitStep::Matches;
  if (name == "Isolated") return isolated;
  if (name == "Removed") return removed;
  if (name == "Contiguous") return contiguous;
  if (name == "MergedWithPrevious") return merged_with_previous;
  if (name == "MergedWithNext") return merged_with_next;
  refuse("split behavior", name);
}

PreTokenizer read_split(object json) {
  const auto pattern = needed<object>(json, "pattern");
  const SplitStep::Matches matches = read_behavior(needed<Text>(json, "behavior"));
  const bool invert = flag(json, "invert");
  const auto regex = given<Text>(pattern, "Regex");
  if (!regex) return SplitStep{literal_pattern(short_text(pattern, "String", 1)), matches, invert};
  // The well-known patterns leave nothing between their matches.
  const bool isolates =
      matches == SplitStep::Matches::isolated || (matches == SplitStep::Matches::removed && invert);
  if (const Splitter splitter = splitter_for(*regex); splitter != nullptr && isolates) return splitter;
  return SplitStep{regex_pattern(*regex), matches, invert};
}

void add_metaspace(object json, std::vector<PreTokenizer>& steps) {
  const std::string mark = short_text(json, "replacement", 1);
  if (utf8_size(mark[0]) != mark.size()) refuse("Metaspace replacement", mark);
  using enum MarkStep::Prefix;
  const Text scheme =
      given<Text>(json, "prepend_scheme").value_or(flag(json, "add_prefix_space", true) ? "always" : "never");
  if (scheme != "always" && scheme != "first" && scheme != "never") refuse("prepend_scheme", scheme);
  steps.emplace_back(MarkStep{mark, scheme == "always" ? always : scheme == "first" ? first : never});
  if (flag(json, "split", true))
    steps.emplace_back(SplitStep{literal_pattern(mark), SplitStep::Matches::merged_with_next});
}

// Returns whether the model is to read bytes.
bool add_pre_tokenizers(object root, std::vector<PreTokenizer>& steps) {
  bool byte_level = false;
  for (const object json : steps_of(root, "pre_tokenizer", "pretokenizers")) {
    const Text type = needed<Text>(json, "type");
    if (byte_level) refuse(fmt::format("the pre-tokenizer '{}' after 'ByteLevel'", printable(type)));
    if (type == "ByteLevel") {
      byte_level = true;
      if (flag(json, "add_prefix_space", true)) steps.emplace_back(MarkStep{" "});
      if (flag(json, "use_regex", true)) steps.emplace_back(split_gpt2);
    } else if (type == "Split") {
      steps.push_back(read_split(json));
    } else if (type == "Digits") {
      steps.emplace_back(SplitStep{
          digits_pattern(flag(json, "individual_digits") ? 1 : std::numeric_limits<std::size_t>::max())});
    } else if (type == "Metaspace") {
      add_metaspace(json, steps);
    } else {
      refuse("pre-tokenizer", type);
    }
  }
  return byte_level;
}

// Steps that each lengthen text could together fill the memory.
void check_growth(const std::vector<Normalizer>& normalizers,
                  const std::vector<PreTokenizer>& pre_tokenizers) {
  std::size_t growth = 1;
  const auto grow = [&](std::size_t times) {
    growth *= std::max<std::size_t>(times, 1);
    if (growth > most_growth)
      refuse(fmt::format("a sequence of steps that can lengthen text over {} times", most_growth));
  };
  for (const Normalizer& step : normalizers) {
    if (const auto* form = std::get_if<UnicodeForm>(&step)) grow(form->compatible ? 11 : 3);
    if (const auto* replace = std::get_if<Replace>(&step))
      grow((replace->to.size() + replace->from.size() - 1) / replace->from.size());
  }
  for (const PreTokenizer& step : pre_tokenizers) {
    if (const auto* marks = std::get_if<MarkStep>(&step)) grow(1 + marks->mark.size());
  }
}

// Either "left right" or ["left", "right"].
std::pair<Text, Text> read_merge(element json) {
  if (array pair; json.get(pair) == simdjson::SUCCESS && pair.size() == 2)
    return {as<Text>(pair.at(0).value(), "merges"), as<Text>(pair.at(1).value(), "merges")};
  const Text both = as<Text>(json, "merges");
  if (std::ranges::count(both, ' ') != 1)
    throw std::runtime_error{fmt::format("the merge '{}' is not a pair", printable(both))};
  return {both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1)};
}

// Older files don't name their model's type.
Text type_of_model(object json) {
  if (const auto type = given<Text>(json, "type")) return *type;
  if (given<element>(json, "merges")) return "BPE";
  if (needed<element>(json, "vocab").is_array()) return "Unigram";
  return given<element>(json, "max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

Model read_model(object json, bool byte_level) {
  if (given<double>(json, "dropout").value_or(0) != 0) refuse("'dropout'");
  for (const Text affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!given<Text>(json, affix).value_or("").empty()) refuse(fmt::format("'{}'", affix));
  }
  const bool falls_back = flag(json, "byte_fallback");
  ModelSource source{.byte_level = byte_level,
                     .drops_unknown_bytes = !falls_back && !given<Text>(json, "unk_token"),
                     .ignore_merges = flag(json, "ignore_merges")};
  if (!byte_level && !falls_back) refuse("BPE with neither 'ByteLevel' nor 'byte_fallback'");
  if (!byte_level && source.ignore_merges) refuse("'ignore_merges' without 'ByteLevel'");
  std::vector<std::uint64_t> ids;
  for (const auto [token, id] : needed<object>(json, "vocab")) {
    source.tokens.push_back(token);
    ids.push_back(as<std::uint64_t>(id, "vocab"));
  }
  if (ids.empty()) throw std::runtime_error{"'vocab' is empty"};
  std::ranges::sort(ids);
  if (std::ranges::adjacent_find(ids) != ids.end()) refuse("a 'vocab' in which two tokens share an id");
  for (const element merge : needed<array>(json, "merges")) source.merges.push_back(read_merge(merge));
  return Model{source};
}

AddedTokens read_added_tokens(object root, bool are_normalized, std::span<const Normalizer> normalizers) {
  const auto list = given<array>(root, "added_tokens");
  if (!list) return {};
  std::vector<AddedToken> tokens;
  for (const element each : *list) {
    const auto json = as<object>(each, "added_tokens");
    if (flag(json, "normalized", !flag(json, "special")) != are_normalized) continue;
    std::string storage;
    Text content = needed<Text>(json, "content");
    if (content.size() <= AddedTokens::longest_content) content = normalized(normalizers, content, storage);
    if (content.size() > AddedTokens::longest_content)
      refuse(fmt::format("an added token of {} bytes", content.size()));
    if (!content.empty())
      tokens.push_back(
          {std::string{content}, flag(json, "single_word"), flag(json, "lstrip"), flag(json, "rstrip")});
  }
  return AddedTokens{std::move(tokens)};
}

}  // namespace

Pipeline parse_pipeline(const std::string& json) {
  simdjson::dom::parser parser;
  object root;
  if (const auto error = parser.parse(json).get(root); error != simdjson::SUCCESS)
    throw std::runtime_error{fmt::format("it is not a JSON object ({})", simdjson::error_message(error))};
  const auto model = needed<object>(root, "model");
  if (const Text type = type_of_model(model); type != "BPE") refuse("model type", type);

  std::vector<Normalizer> normalizers;
  for (const object step : steps_of(root, "normalizer", "normalizers"))
    normalizers.push_back(read_normalizer(step));
  std::vector<PreTokenizer> pre_tokenizers;
  const bool byte_level = add_pre_tokenizers(root, pre_tokenizers);
  check_growth(normalizers, pre_tokenizers);
  return {read_added_tokens(root, false, {}), normalizers, read_added_tokens(root, true, normalizers),
          std::move(pre_tokenizers), read_model(model, byte_level)};
}

}  // namespace tokenweir::bpe
