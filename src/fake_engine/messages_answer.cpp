// Answers in Anthropic's Messages format: a thinking block if one was asked for, then text or a tool call.
#include <fmt/format.h>

#include "core/json_object.hpp"
#include "fake_engine/answer.hpp"

namespace tokenweir::fake {
namespace {

constexpr std::string_view signature = "ZmFrZQ==";

class MessagesAnswer final : public Answer {
 public:
  MessagesAnswer(const Job& job, std::uint64_t id) : job_{job}, id_{id} {}

  std::string first_events() override {
    std::string out;
    append_named_event(out, "message_start", R"(,"message":)" + message("", "null", 0));
    append_named_event(out, "ping", "");
    return out;
  }

  void append_step(std::string& out, std::int64_t /*choice*/, std::int64_t position) override {
    if (position >= 0) {
      if (position == 0) open_block(out, visible_block("{}", ""));
      append_piece(out, piece_at(job_, position));
    } else if (has_thinking_block()) {
      const std::int64_t step = position + job_.hidden_steps;
      if (step == 0) open_block(out, thinking_block("", ""));
      if (job_.thinking == Thinking::shown) append_delta(out, "thinking_delta", "thinking", word_at(step));
      if (position == -1) append_delta(out, "signature_delta", "signature", signature);
    }
  }

  std::string last_events() override {
    std::string out;
    if (!last_piece(job_).empty()) append_piece(out, last_piece(job_));
    close_block(out);
    const std::string delta =
        fmt::format(R"(,"delta":{{"stop_reason":{},"stop_sequence":null}})", stop_reason());
    append_named_event(out, "message_delta", delta + usage_field(job_.steps));
    append_named_event(out, "message_stop", "");
    return out;
  }

  std::string error_event(std::string_view /*code*/, std::string_view text) override {
    return "event: error\ndata: " + anthropic_error(500, text) + "\n\n";
  }

  std::string whole() const override {
    std::string blocks;
    if (has_thinking_block()) {
      blocks =
          thinking_block(first_words(job_.thinking == Thinking::shown ? job_.hidden_steps : 0), signature);
    }
    if (job_.visible_steps() > 0) {
      if (!blocks.empty()) blocks += ',';
      const std::string pieces = all_pieces(job_);
      blocks += visible_block(job_.cut_short ? "{}" : pieces, pieces);
    }
    return message(blocks, stop_reason(), job_.steps);
  }

 private:
  bool has_thinking_block() const { return job_.thinking != Thinking::off && job_.hidden_steps > 0; }

  std::string_view stop_reason() const {
    if (job_.cut_short) return R"("max_tokens")";
    return job_.calls_tool() ? R"("tool_use")" : R"("end_turn")";
  }

  static std::string thinking_block(std::string_view text, std::string_view signed_as) {
    return fmt::format(R"({{"type":"thinking","thinking":"{}","signature":"{}"}})", text, signed_as);
  }

  std::string visible_block(std::string_view tool_input, std::string_view text) const {
    if (!job_.calls_tool()) return fmt::format(R"({{"type":"text","text":"{}"}})", text);
    return fmt::format(R"({{"type":"tool_use","id":"toolu_fake{}","name":{},"input":{}}})", id_,
                       json_string(job_.tool), tool_input);
  }

  std::string message(std::string_view blocks, std::string_view reason, std::int64_t output) const {
    return fmt::format(R"({{"id":"msg_fake{}","type":"message","role":"assistant","model":{},"content":[{}],)"
                       R"("stop_reason":{},"stop_sequence":null{}}})",
                       id_, json_string(job_.model), blocks, reason, usage_field(output));
  }

  // Unlike OpenAI's, this `input_tokens` leaves out what the cache read or wrote.
  std::string usage_field(std::int64_t output) const {
    if (job_.script.omit_usage) return {};
    const CacheUse cache = job_.cache_use();
    std::string out = R"(,"usage":)";
    JsonObject usage{out};
    usage.number("input_tokens", job_.input.n - cache.read - cache.written())
        .number("cache_read_input_tokens", cache.read)
        .number("cache_creation_input_tokens", cache.written())
        .raw("cache_creation",
             fmt::format(R"({{"ephemeral_5m_input_tokens":{},"ephemeral_1h_input_tokens":{}}})",
                         cache.written_5m, cache.written_1h))
        .number("output_tokens", output);
    if (output > 0 && job_.hidden_steps > 0) {
      usage.raw("output_tokens_details", fmt::format(R"({{"thinking_tokens":{}}})", job_.hidden_steps));
    }
    usage.close();
    return out;
  }

  void open_block(std::string& out, std::string_view block) {
    close_block(out);
    append_named_event(out, "content_block_start",
                       fmt::format(R"(,"index":{},"content_block":{})", ++index_, block));
  }
  void close_block(std::string& out) const {
    if (index_ >= 0) append_named_event(out, "content_block_stop", fmt::format(R"(,"index":{})", index_));
  }
  void append_piece(std::string& out, std::string_view piece) const {
    const bool tool = job_.calls_tool();
    append_delta(out, tool ? "input_json_delta" : "text_delta", tool ? "partial_json" : "text", piece);
  }
  void append_delta(std::string& out, std::string_view type, std::string_view name,
                    std::string_view text) const {
    append_named_event(
        out, "content_block_delta",
        fmt::format(R"(,"index":{},"delta":{{"type":"{}","{}":{}}})", index_, type, name, json_string(text)));
  }

  const Job& job_;
  std::uint64_t id_;
  int index_ = -1;  // Of the open block.
};

}  // namespace

std::unique_ptr<Answer> make_messages_answer(const Job& job, std::uint64_t id) {
  return std::make_unique<MessagesAnswer>(job, id);
}

}  // namespace tokenweir::fake
