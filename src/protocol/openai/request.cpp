#include "protocol/openai/request.hpp"

#include <limits>

#include <fmt/format.h>

#include "core/secret.hpp"
#include "core/text.hpp"
#include "protocol/json/splicer.hpp"
#include "protocol/openai/content.hpp"
#include "protocol/openai/field_rules.hpp"
#include "protocol/openai/stream.hpp"

namespace tokenweir::openai {
namespace {

using json::Kind;
using json::Span;
using json::Value;

constexpr std::size_t max_name_bytes = 256;
constexpr Tokens default_completion_cap{16};

// Leaves `count` alone if the value is null.
Fault read_count(Value value, std::int64_t& count) {
  if (value.is_null()) return std::nullopt;
  const Wide number = value.whole_number().value_or(0);
  if (number < 1 || number > std::numeric_limits<std::uint64_t>::max()) {
    return invalid("", "must be a positive integer that fits in 64 bits");
  }
  count = saturate(number);
  return std::nullopt;
}

Fault check_flag(Value value) {
  if (value.is_null() || value.is(Kind::boolean)) return std::nullopt;
  return invalid("", "must be true or false");
}

// The cap covers every effort. A mode is priced apart, and an experiment is unknown.
Fault check_reasoning(Value reasoning) {
  if (!reasoning.is(Kind::object)) return std::nullopt;
  Fields fields;
  if (Fault fault = fields.read(reasoning, {"mode", "experimental"})) return fault;
  if (const Value mode = fields["mode"]; !is_unset(mode) && !mode.equals("standard")) {
    return unbounded("mode", "selects a different price");
  }
  if (!is_unset(fields["experimental"])) return unbounded("experimental", "may keep the model working");
  return std::nullopt;
}

// Users with a long common prefix stay apart.
std::string shortened(std::string user) {
  if (user.size() <= max_name_bytes) return user;
  return printable(user, max_name_bytes / 4) + hex(sha256(user));
}

class Request final : public ParsedRequest {
 public:
  Request(Route route, std::string_view body) : route_{route}, body_{body} {}

  Fault read(Value root) {
    Fields fields;
    if (Fault fault = fields.read(root, [](auto name) { return rule_for(name) != nullptr; })) return fault;
    stream_ = generates() && fields["stream"].is_true();
    if (!fields.find("model")) return invalid("model", "is required");
    if (!fields.find(main_field())) return invalid(main_field(), "is required");
    for (const Field& field : fields) {
      const FieldRule* rule = rule_for(field.name);
      if (!rule) continue;
      if (Fault fault = read_field(*rule, field, fields)) return within(field.name, std::move(*fault));
    }
    const std::uint32_t brace = root.span().end - 1;
    if (stream_ && !fields.find("stream_options")) {
      changes_.push_back({{brace, brace}, What::text, R"(,"stream_options":{"include_usage":true})"});
    }
    if (generates()) changes_.push_back({{brace, brace}, What::output_cap});
    if (route_ == Route::completions && !output_cap_) output_cap_ = default_completion_cap;
    return std::nullopt;
  }

  std::string_view model() const override { return model_; }
  std::string_view user() const override { return user_; }
  bool stream() const override { return stream_; }
  std::int64_t prompts() const override { return input_.prompts(); }

  Ask measure(const Counting& counting, Tokens stop_above) const override {
    Ask ask = input_.measure(body_, counting, stop_above);
    ask.choices = generates() ? std::max(n_, best_of_) : 0;
    ask.output_cap = output_cap_;
    return ask;
  }

  void write(const Edits& edits, std::string& out) const override {
    constexpr std::size_t most_added = 128;
    out.reserve(out.size() + body_.size() + edits.model.size() + most_added);
    json::Splicer splicer{body_, out};
    for (const Change& change : changes_) {
      if (change.what == What::text) {
        splicer.replace(change.span) += change.text;
      } else if (change.what == What::output_cap) {
        const bool has_choice = route_ == Route::chat && !edits.output_cap_field.empty();
        const fmt::format_int cap{edits.output_cap.n};
        splicer.replace(change.span).append(",\"").append(has_choice ? edits.output_cap_field : "max_tokens");
        out.append("\":").append(cap.data(), cap.size());
      } else if (!edits.model.empty() && edits.model != model_) {
        append_json_string(splicer.replace(change.span), edits.model);
      }
    }
    splicer.finish();
  }

  std::unique_ptr<StreamMeter> meter(const Counting& counting, Bytes max_event) const override {
    return make_stream_meter({.route = route_,
                              .model = model_,
                              .choices = saturate(Wide{n_} * prompts()),
                              .client_wants_usage = client_wants_usage_},
                             counting, max_event);
  }

 private:
  enum class What { text, model, output_cap };
  struct Change {
    Span span;
    What what = What::text;
    std::string_view text;  // Static.
  };

  bool generates() const { return route_ != Route::embeddings; }

  std::string_view main_field() const {
    if (route_ == Route::chat) return "messages";
    return route_ == Route::completions ? "prompt" : "input";
  }

  Fault read_field(const FieldRule& rule, const Field& field, const Fields& fields) {
    if (rule.treatment == Treatment::read) return read_named(field.name, field.value, fields);
    if (rule.treatment == Treatment::refused) return check_harmless(rule, field.value);
    if (rule.treatment == Treatment::output_cap)
      return generates() ? read_output_cap(field, fields) : Fault{};
    add_other(field.value, input_);
    return std::nullopt;
  }

  Fault read_named(std::string_view name, Value value, const Fields& fields) {
    if (name == "model") return read_model(value);
    if (name == main_field()) {
      return route_ == Route::chat ? read_messages(value, input_) : read_prompts(value, input_);
    }
    if (name == "stream") return check_flag(value);
    if (name == "stream_options") return stream_ ? read_stream_options(value) : Fault{};
    if (name == "user" || name == "safety_identifier") return read_user(value, name == "user");
    if (name == "n") return read_count(value, n_);
    if (name == "best_of") return read_count(value, best_of_);
    if (name == "tools") return read_tools(value, input_);
    if (name == "functions") return read_functions(value, input_);
    if (name == "chat_template_kwargs") return read_template_arguments(value, input_);
    if (name == "reasoning") return check_reasoning(value);
    if (name == "echo") return check_echo(value, fields);
    if (name == "response_format") {
      add_response_format(value, input_);
      return std::nullopt;
    }
    // What is left is the main field of another route, which some upstreams read in place of this one's.
    return is_unset(value) ? Fault{} : unbounded("", "is input that belongs to another route");
  }

  Fault read_model(Value value) {
    model_ = value.text();
    if (model_.empty() || model_.size() > max_name_bytes) {
      return invalid("", fmt::format("must be a string of 1 to {} bytes", max_name_bytes));
    }
    changes_.push_back({value.span(), What::model});
    return std::nullopt;
  }

  Fault read_user(Value value, bool preferred) {
    if (!value.is_null() && !value.is(Kind::string)) return invalid("", "must be a string");
    if (!value.written().empty() && (preferred || user_.empty())) user_ = shortened(value.text());
    return std::nullopt;
  }

  Fault read_output_cap(const Field& field, const Fields& fields) {
    // A member takes with it the comma on the side of the model, which is always there and always stays.
    const Span member{field.name_span.begin, field.value.span().end};
    const bool before_model = member.begin < fields["model"].span().begin;
    changes_.push_back({before_model ? Span{member.begin, (&field + 1)->name_span.begin}
                                     : Span{(&field - 1)->value.span().end, member.end}});

    // Under the engines' own names, -1 is the usual way to name no cap.
    if (field.name.ends_with("_predict") && field.value.whole_number() == -1) return std::nullopt;
    std::int64_t cap = 0;
    if (Fault fault = read_count(field.value, cap)) return fault;
    if (cap > 0) output_cap_ = std::min(Tokens{cap}, output_cap_.value_or(Tokens{cap}));
    return std::nullopt;
  }

  Fault read_stream_options(Value options) {
    if (options.is_null()) {
      changes_.push_back({options.span(), What::text, R"({"include_usage":true})"});
      return std::nullopt;
    }
    Fields fields;
    if (Fault fault = fields.read(options, {"include_usage"})) return fault;
    if (const Field* usage = fields.find("include_usage")) {
      if (Fault fault = check_flag(usage->value)) return within(usage->name, std::move(*fault));
      client_wants_usage_ = usage->value.is_true();
      changes_.push_back({usage->value.span(), What::text, "true"});
    } else {
      const std::uint32_t brace = options.span().end - 1;
      const std::string_view member = R"(,"include_usage":true)";
      changes_.push_back({{brace, brace}, What::text, member.substr(options.has_children() ? 0 : 1)});
    }
    return std::nullopt;
  }

  Fault check_echo(Value echo, const Fields& fields) const {
    if (is_unset(echo)) return std::nullopt;
    if (stream_) return unbounded("", "mixes the prompt into the output of a stream");
    if (const Value logprobs = fields["logprobs"]; !logprobs.is_null() && !logprobs.is_false()) {
      return unbounded("", "with 'logprobs' scores every token of the prompt");
    }
    return std::nullopt;
  }

  Route route_;
  std::string_view body_;
  std::string model_;
  std::string user_;
  bool stream_ = false;
  bool client_wants_usage_ = false;
  std::int64_t n_ = 1;
  std::int64_t best_of_ = 1;
  std::optional<Tokens> output_cap_;
  Input input_;
  absl::InlinedVector<Change, 4> changes_;  // In the order of the body.
};

}  // namespace

std::variant<std::unique_ptr<ParsedRequest>, Refusal> read_request(Route route, std::string& body) {
  const auto document = json::Document::strict(body);
  if (document.flaw() != json::Flaw::none) return refusal_for(document.flaw());
  auto request = std::make_unique<Request>(route, body);
  if (Fault fault = request->read(document.root())) return worded(std::move(*fault));
  return request;
}

}  // namespace tokenweir::openai
