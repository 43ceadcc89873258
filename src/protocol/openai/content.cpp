#include "protocol/openai/content.hpp"

#include <array>
#include <cctype>

#include <fmt/core.h>

#include "protocol/json/text.hpp"
#include "protocol/openai/field_rules.hpp"

namespace tokenweir::openai {
namespace {

using json::Kind;
using json::Value;

// `best` is OpenAI's own framing. What `upper` has beyond it covers other chat templates.
constexpr InputSize per_conversation{Tokens{3}, Tokens{3 + 128}};
constexpr InputSize per_message{Tokens{3}, Tokens{3 + 8}};
constexpr InputSize per_name{Tokens{1}, Tokens{1 + 8}};
// The upper figure is gpt-4o-mini's: 2,833 and eight tiles of 5,667.
constexpr InputSize per_image{Tokens{1600}, Tokens{48'169}};

constexpr Tokens per_plain_prompt{8};  // Special tokens at its ends.
constexpr Tokens per_tool_use{32};     // The tags around a definition, a call or a result.
constexpr Tokens tool_preamble{1024};  // Instructions on how to call tools or to follow a schema.

constexpr std::int64_t max_prompts = 2048;

constexpr auto text_part_types = std::to_array<std::string_view>(
    {"text", "input_text", "output_text", "refusal", "thinking", "reasoning"});
// Some engines go by these names whatever the part's type says.
constexpr auto media_fields =
    std::to_array<std::string_view>({"audio", "audio_embeds", "audio_url", "input_audio", "file", "image",
                                     "images", "image_embeds", "image_pil", "video", "video_url"});
constexpr std::string_view is_media = "is input other than text or an image URL";

bool is_media_field(std::string_view name) { return std::ranges::count(media_fields, name) > 0; }

// Some providers take documents and video in an image's place.
bool is_other_data_url(Value url) {
  // Enough for the longest prefix below, even if every character is escaped.
  constexpr std::size_t longest_written = 256;
  std::string start;
  json::append_unescaped(start, url.written().substr(0, longest_written));
  for (char& byte : start) byte = static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
  return start.starts_with("data:") && !start.starts_with("data:image/") &&
         !start.starts_with("data:application/octet-stream");
}

class MessageReader {
 public:
  explicit MessageReader(Input& input) : input_{input} {}

  Fault read_message(Value message) {
    Fields fields;
    if (Fault fault = fields.read(message, is_message_field)) return fault;
    const Value role = fields["role"];
    if (!role.is(Kind::string)) return invalid("role", "must be a string");
    input_.add_fixed(per_message);
    const bool is_result = role.equals("tool") || role.equals("function") || role.equals("ipython");
    // Templates head each result with the name of the function that was called.
    if (is_result) input_.add_margin(per_tool_use + longest_function_name_);
    rendering_ = is_result ? Rendering::quoted : Rendering::text;
    for (const Field& field : fields) {
      if (Fault fault = read_message_field(field)) return within(field.name, std::move(*fault));
    }
    return std::nullopt;
  }

 private:
  static bool is_message_field(std::string_view name) {
    return name == "role" || name == "content" || name == "name" || name == "tool_calls" ||
           name == "function_call" || is_media_field(name);
  }

  static bool is_part_field(std::string_view name) {
    return name == "type" || name == "text" || name == "image_url" || is_media_field(name);
  }

  Fault read_message_field(const Field& field) {
    const Value value = field.value;
    if (value.is_null()) return std::nullopt;
    if (field.name == "role") {
      input_.add(value);
    } else if (field.name == "content") {
      if (value.is(Kind::array)) return read_each(value, [&](Value part) { return read_part(part); });
      if (!value.is(Kind::string)) return invalid("", "must be a string or an array of parts");
      input_.add(value, rendering_);
    } else if (field.name == "name") {
      input_.add_fixed(per_name);
      input_.add(value);
    } else if (field.name == "tool_calls") {
      return read_each(value, [&](Value call) { return read_tool_call(call); });
    } else if (field.name == "function_call") {
      return read_function_call(value);
    } else {
      return read_other(field);
    }
    return std::nullopt;
  }

  Fault read_other(const Field& field) {
    if (is_media_field(field.name) && !is_unset(field.value)) return unbounded("", is_media);
    add_other(field.value, input_);
    return std::nullopt;
  }

  Fault read_part(Value part) {
    input_.add_margin(per_piece);
    if (part.is(Kind::string)) {
      input_.add(part, rendering_);
      return std::nullopt;
    }
    Fields fields;
    if (Fault fault = fields.read(part, is_part_field)) return fault;
    const Value type = fields["type"];
    if (!type.is(Kind::string)) return invalid("type", "must be a string");
    const bool is_image = type.equals("image_url");
    if (!is_image && std::ranges::none_of(text_part_types, [&](auto name) { return type.equals(name); })) {
      return unbounded("type", "names input other than text or an image URL");
    }
    if (is_image || !fields["image_url"].is_null()) input_.add_fixed(per_image);
    for (const Field& field : fields) {
      if (Fault fault = read_part_field(field)) return within(field.name, std::move(*fault));
    }
    return std::nullopt;
  }

  Fault read_part_field(const Field& field) {
    if (field.name == "type" || field.value.is_null()) return std::nullopt;
    if (field.name == "image_url") return check_image(field.value);
    if (field.name != "text") return read_other(field);
    input_.add(field.value, rendering_);
    return std::nullopt;
  }

  static Fault check_image(Value image) {
    Value url = image;
    if (!image.is(Kind::string)) {
      Fields fields;
      if (Fault fault = fields.read(image, {"url", "detail"})) return fault;
      for (const Field& field : fields) {
        if (field.name == "url" || field.name == "detail" || is_unset(field.value)) continue;
        return unbounded(field.name, "may change how the image is billed");
      }
      url = fields["url"];
      if (!url.is(Kind::string)) return invalid("url", "must be a string");
    }
    if (is_other_data_url(url)) return unbounded("", "holds data that is not an image");
    return std::nullopt;
  }

  Fault read_tool_call(Value call) {
    Fields fields;
    if (Fault fault = fields.read(call, {"function"})) return fault;
    input_.add_margin(per_tool_use);
    for (const Field& field : fields) {
      if (field.name != "function" || field.value.is_null()) {
        add_other(field.value, input_);
      } else if (Fault fault = read_function_call(field.value)) {
        return within(field.name, std::move(*fault));
      }
    }
    return std::nullopt;
  }

  Fault read_function_call(Value call) {
    Fields fields;
    if (Fault fault = fields.read(call, {"name", "arguments"})) return fault;
    const Tokens name_bytes{std::ssize(fields["name"].source())};
    longest_function_name_ = std::max(longest_function_name_, name_bytes);
    input_.add_margin(per_tool_use + name_bytes);
    for (const Field& field : fields) input_.add(field.value, Rendering::arguments);
    return std::nullopt;
  }

  Input& input_;
  Rendering rendering_ = Rendering::text;  // Of the content of the message in hand.
  Tokens longest_function_name_;
};

Fault read_token_ids(Value ids, Input& input) {
  Tokens count;
  Fault fault = read_each(ids, [&](Value id) -> Fault {
    if (id.whole_number().value_or(-1) < 0) return invalid("", "must be a token id");
    count += Tokens{1};
    return std::nullopt;
  });
  input.add_token_prompt(count);
  return fault;
}

Fault check_tool(Value tool) {
  Fields fields;
  if (Fault fault = fields.read(tool, {"type", "function"})) return fault;
  const Value type = fields["type"];
  if (type.is_null() ? fields["function"].is(Kind::object) : type.equals("function")) return std::nullopt;
  return unbounded("type", "names a tool other than a function");
}

}  // namespace

Fault read_messages(Value messages, Input& input) {
  if (!messages.is(Kind::array) || !messages.has_children()) {
    return invalid("", "must be an array of at least one message");
  }
  input.add_fixed(per_conversation);
  MessageReader reader{input};
  return read_each(messages, [&](Value message) { return reader.read_message(message); });
}

Fault read_prompts(Value prompts, Input& input) {
  input.add_margin(per_plain_prompt);
  if (prompts.is(Kind::string)) {
    input.add_text_prompt(prompts);
    return std::nullopt;
  }
  if (!prompts.is(Kind::array) || !prompts.has_children()) {
    return invalid("", "must be a string, or a non-empty array of strings, token ids or arrays of token ids");
  }
  if ((*prompts.elements().begin()).is(Kind::number)) return read_token_ids(prompts, input);
  return read_each(prompts, [&](Value prompt) -> Fault {
    if (input.prompts() == max_prompts) {
      return invalid("", fmt::format("is beyond the {} prompts that a request may have", max_prompts));
    }
    if (prompt.is(Kind::array)) return read_token_ids(prompt, input);
    if (!prompt.is(Kind::string)) return invalid("", "must be a string or an array of token ids");
    input.add_text_prompt(prompt);
    return std::nullopt;
  });
}

Fault read_tools(Value tools, Input& input) {
  if (Fault fault = read_each(tools, check_tool)) return fault;
  return read_functions(tools, input);
}

Fault read_functions(Value functions, Input& input) {
  if (functions.has_children()) {
    input.add_margin(tool_preamble);
    input.add(functions);
  }
  return read_each(functions, [&](Value) -> Fault {
    input.add_margin(per_tool_use);
    return std::nullopt;
  });
}

Fault read_template_arguments(Value arguments, Input& input) {
  if (arguments.is_null()) return std::nullopt;
  // Engines merge these into the call that applies the template, where they replace the real ones.
  const std::initializer_list<std::string_view> overrides = {"chat_template", "documents", "tools",
                                                             "messages", "conversation"};
  Fields fields;
  if (Fault fault = fields.read(arguments, overrides)) return fault;
  for (const std::string_view name : overrides) {
    if (!is_unset(fields[name])) return unbounded(name, "adds input that cannot be counted");
  }
  add_other(arguments, input);
  return std::nullopt;
}

void add_response_format(Value format, Input& input) {
  for (const auto [name, value] : format.members()) {
    if (value.has_children()) {
      input.add_margin(tool_preamble);
      break;
    }
  }
  add_other(format, input);
}

void add_other(Value value, Input& input) {
  if (is_unset(value)) return;
  input.add_margin(per_piece);
  input.add(value);
}

}  // namespace tokenweir::openai
