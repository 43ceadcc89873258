#include "fake_engine/answer.hpp"

#include <algorithm>
#include <array>
#include <iterator>

#include <fmt/format.h>

#include "core/json_object.hpp"

namespace tokenweir::fake {
namespace {

std::string_view object_name(const Job& job) {
  if (job.route == Route::embeddings) return "list";
  if (job.route == Route::completions) return "text_completion";
  return job.stream ? "chat.completion.chunk" : "chat.completion";
}

void open_choice(std::string& out, std::int64_t index) {
  const fmt::format_int digits{index};
  out.append(R"({"index":)").append(digits.data(), digits.size());
}

}  // namespace

std::string_view word_at(std::int64_t position) {
  static constexpr auto words = std::to_array<std::string_view>(
      {" This", " is", " a", " fake", " answer", " and", " no", " model", " wrote", " it", "."});
  return words[static_cast<std::size_t>(position) % words.size()];
}

std::string error_body(int status, std::string_view code, std::string_view message) {
  std::string out = R"({"error":)";
  JsonObject{out}
      .text("message", message)
      .text("type", status >= 500 ? "server_error" : "invalid_request_error")
      .raw("param", "null")
      .text("code", code)
      .close();
  return out + '}';
}

Answer::Answer(const Job& job, std::uint64_t id, Time created) : job_{job} {
  opening_.reserve(192);
  JsonObject{opening_}
      .text("id", fmt::format("fake-{}", id))
      .text("object", object_name(job))
      .number("created", created.time_since_epoch() / 1s)
      .text("model", job.model)
      .text("system_fingerprint", "tokenweir-fake-engine")
      .raw(job.route == Route::embeddings ? "data" : "choices", "[");
}

void Answer::append_token_event(std::string& out, std::int64_t choice, std::int64_t position) const {
  out.append("data: ").append(opening_);
  open_choice(out, choice);
  if (job_.route == Route::chat) {
    out += position == 0 ? R"(,"delta":{"role":"assistant","content":")" : R"(,"delta":{"content":")";
    out.append(word_at(position)).append("\"}");
  } else {
    out.append(R"(,"text":")").append(word_at(position)).append("\"");
  }
  out += ",\"logprobs\":null,\"finish_reason\":null}]}\n\n";
}

std::string Answer::last_events() const {
  std::string out;
  for (std::int64_t choice = 0; choice < job_.choices; ++choice) {
    out.append("data: ").append(opening_);
    open_choice(out, choice);
    if (job_.route == Route::completions) {
      out += R"(,"text":"")";
    } else {
      out += job_.steps == job_.hidden_steps ? R"(,"delta":{"role":"assistant"})" : R"(,"delta":{})";
    }
    append_finish_reason(out);
    out += "}]}\n\n";
  }
  if (job_.include_usage && !job_.script.omit_usage) {
    out.append("data: ").append(opening_).append("]");
    append_usage(out);
    out += "}\n\n";
  }
  return out += "data: [DONE]\n\n";
}

std::string Answer::whole() const {
  std::string out = opening_;
  for (std::int64_t choice = 0; choice < job_.choices; ++choice) {
    if (choice > 0) out += ',';
    open_choice(out, choice);
    append_whole_choice(out);
    out += '}';
  }
  out += ']';
  if (!job_.script.omit_usage) append_usage(out);
  return out += '}';
}

void Answer::append_whole_choice(std::string& out) const {
  if (job_.route == Route::embeddings) {
    out += R"(,"object":"embedding","embedding":)";
    // The same unit vector either way.
    out += job_.base64 ? R"("AAAAPwAAAD8AAAA/AAAAPw==")" : "[0.5,0.5,0.5,0.5]";
    return;
  }
  const bool chat = job_.route == Route::chat;
  out += chat ? R"(,"message":{"role":"assistant","content":")" : R"(,"text":")";
  for (std::int64_t position = 0; position < job_.steps - job_.hidden_steps; ++position) {
    out += word_at(position);
  }
  out += chat ? "\"}" : "\"";
  append_finish_reason(out);
}

void Answer::append_finish_reason(std::string& out) const {
  out.append(R"(,"logprobs":null,"finish_reason":)").append(job_.cut_short ? R"("length")" : R"("stop")");
}

void Answer::append_usage(std::string& out) const {
  const std::int64_t output = job_.steps * job_.choices;
  const auto to_out = std::back_inserter(out);
  fmt::format_to(to_out, R"(,"usage":{{"prompt_tokens":{},"total_tokens":{})", job_.input.n,
                 job_.input.n + output);
  if (job_.route != Route::embeddings) fmt::format_to(to_out, R"(,"completion_tokens":{})", output);
  if (job_.script.cached_tokens > 0) {
    fmt::format_to(to_out, R"(,"prompt_tokens_details":{{"cached_tokens":{}}})",
                   std::min(job_.script.cached_tokens, job_.input.n));
  }
  if (job_.hidden_steps > 0) {
    fmt::format_to(to_out, R"(,"completion_tokens_details":{{"reasoning_tokens":{}}})",
                   job_.hidden_steps * job_.choices);
  }
  out += '}';
}

}  // namespace tokenweir::fake
