#include "protocol/openai/field_rules.hpp"

#include <array>

namespace tokenweir::openai {
namespace {

using json::Kind;
using json::Value;
using enum Treatment;

bool is_one(Value value) { return value.whole_number() == 1; }
bool is_minus_one(Value value) { return value.whole_number() == -1; }
bool is_standard(Value value) { return value.equals("standard"); }
bool is_global(Value value) { return value.equals("global"); }
bool is_plain_tier(Value value) {
  return value.equals("auto") || value.equals("default") || value.equals("flex");
}

bool is_only_text(Value value) {
  for (const Value modality : value.elements()) {
    if (!modality.equals("text")) return false;
  }
  return value.is(Kind::array);
}

// OpenAI's own ceiling. Engines go up to the whole vocabulary, for every token.
bool is_few_alternatives(Value value) {
  const Wide count = value.whole_number().value_or(-1);
  return value.is_true() || (count >= 0 && count <= 20);
}

// Engines hold back as much output as the longest stop string, where a stream that is cut would not show it.
bool is_short_stop(Value value) {
  constexpr std::size_t longest = 256;
  for (const Value stop : value.elements()) {
    if (!is_short_stop(stop)) return false;
  }
  return value.written().size() <= longest || value.text().size() <= longest;
}

constexpr std::string_view other_output = "asks for output that is billed apart from text";
constexpr std::string_view other_price = "selects a different price";
constexpr std::string_view other_model = "can select another model or provider";
constexpr std::string_view hosted_tool = "runs a tool that the provider bills separately";
constexpr std::string_view fan_out = "generates more sequences than 'n' shows";
constexpr std::string_view forced_length = "forces the model to keep generating";
constexpr std::string_view unseen_input = "adds input that cannot be counted";
constexpr std::string_view engine_control = "changes how the engine schedules or runs the work";
constexpr std::string_view large_answer = "makes the engine compute and return far more than the text";
constexpr std::string_view hidden_settings = "carries settings that the gateway does not read";

// The commonest come first.
constexpr auto rules = std::to_array<FieldRule>({
    {"model", read},
    {"messages", read},
    {"stream", read},
    {"max_tokens", output_cap},
    {"max_completion_tokens", output_cap},
    {"stream_options", read},
    {"prompt", read},
    {"input", read},
    {"tools", read},
    {"user", read},
    {"safety_identifier", read},
    {"n", read},
    {"best_of", read},
    {"echo", read},
    {"functions", read},
    {"response_format", read},
    {"reasoning", read},
    {"chat_template_kwargs", read},

    {"max_output_tokens", output_cap},
    {"max_new_tokens", output_cap},
    {"n_predict", output_cap},
    {"num_predict", output_cap},

    {"tool_choice", input},
    {"function_call", input},
    {"suffix", input},
    {"system", input},
    {"system_prompt", input},
    {"instruction", input},
    {"instructions", input},
    {"input_prefix", input},
    {"input_suffix", input},
    {"input_extra", input},

    // OpenAI
    {"stop", refused, "is long enough to hold back output unseen", is_short_stop},
    {"prediction", refused, "is billed as output beyond the output cap"},
    {"audio", refused, other_output},
    {"modalities", refused, other_output, is_only_text},
    {"service_tier", refused, other_price, is_plain_tier},
    {"prompt_cache_options", refused, other_price},
    {"web_search_options", refused, hosted_tool},
    {"logprobs", refused, large_answer, is_few_alternatives},
    {"top_logprobs", refused, large_answer, is_few_alternatives},

    // vLLM
    {"use_beam_search", refused, fan_out},
    {"min_tokens", refused, forced_length},
    {"ignore_eos", refused, forced_length},
    {"documents", refused, unseen_input},
    {"chat_template", refused, unseen_input},
    {"prompt_embeds", refused, unseen_input},
    {"mm_processor_kwargs", refused, unseen_input},
    {"media_io_kwargs", refused, unseen_input},
    {"priority", refused, engine_control},
    {"logits_processors", refused, engine_control},
    {"kv_transfer_params", refused, engine_control},
    {"ec_transfer_params", refused, engine_control},
    {"stream_interval", refused, "holds back output unseen", is_one},
    {"vllm_xargs", refused, hidden_settings},
    {"prompt_logprobs", refused, large_answer},

    // llama.cpp
    {"n_cmpl", refused, fan_out, is_one},
    {"n_probs", refused, large_answer, is_few_alternatives},
    {"lora", refused, other_model},
    {"id_slot", refused, engine_control, is_minus_one},
    {"response_fields", refused, "can remove the usage from the answer"},

    // SGLang
    {"min_new_tokens", refused, forced_length},
    {"input_ids", refused, unseen_input},
    {"session_params", refused, unseen_input},
    {"max_dynamic_patch", refused, unseen_input},
    {"min_dynamic_patch", refused, unseen_input},
    {"images_config", refused, unseen_input},
    {"lora_path", refused, other_model},
    {"custom_logit_processor", refused, engine_control},
    {"bootstrap_host", refused, engine_control},
    {"routed_dp_rank", refused, engine_control},
    {"data_parallel_rank", refused, engine_control},
    {"return_routed_experts", refused, large_answer},
    {"return_hidden_states", refused, large_answer},
    {"sampling_params", refused, hidden_settings},

    // Routers and other providers
    {"models", refused, other_model},
    {"provider", refused, other_model},
    {"preset", refused, other_model},
    {"fallbacks", refused, other_model},
    {"context_window_fallbacks", refused, other_model},
    {"content_policy_fallbacks", refused, other_model},
    {"api_base", refused, other_model},
    {"base_url", refused, other_model},
    {"num_retries", refused, "makes the upstream repeat the work"},
    {"extra_body", refused, hidden_settings},
    {"user_config", refused, hidden_settings},
    {"speed", refused, other_price, is_standard},
    {"inference_geo", refused, other_price, is_global},
    {"plugins", refused, hosted_tool},
    {"search_parameters", refused, hosted_tool},
    {"enable_search", refused, hosted_tool},
    {"data_sources", refused, hosted_tool},
    {"mcp_servers", refused, hosted_tool},
});

// For these, an empty object or a zero turns the feature on with its defaults.
bool is_on_when_present(std::string_view name) {
  return name == "web_search_options" || name == "search_parameters" || name == "prompt_logprobs" ||
         name == "id_slot" || name.ends_with("_rank");
}

}  // namespace

std::span<const FieldRule> field_rules() { return rules; }

const FieldRule* rule_for(std::string_view name) {
  const auto* found = std::ranges::find(rules, name, &FieldRule::name);
  return found == rules.end() ? nullptr : found;
}

bool is_unset(Value value) {
  if (value.is(Kind::number)) return value.whole_number() == 0;
  if (value.is(Kind::string)) return value.written().empty();
  return !value.is_true() && !value.has_children();
}

Fault check_harmless(const FieldRule& rule, Value value) {
  const bool is_off = is_on_when_present(rule.name) ? value.is_null() || value.is_false() : is_unset(value);
  if (is_off || (rule.is_harmless && rule.is_harmless(value))) return std::nullopt;
  return unbounded("", rule.harm);
}

}  // namespace tokenweir::openai
