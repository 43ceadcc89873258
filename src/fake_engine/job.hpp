// Reads requests to the fake engine. It shares nothing with the gateway's reader, so that each checks the
// other. Pure functions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "core/units.hpp"
#include "fake_engine/script.hpp"

namespace tokenweir::fake {

enum class Route { chat, completions, embeddings };

// All that the engine will do for one request, unless it is interrupted.
struct Job {
  Route route = Route::chat;
  Script script;
  std::string model;
  std::string user;
  bool stream = false;
  bool include_usage = false;
  bool base64 = false;
  std::optional<Tokens> cap;  // As the request gave it.
  Tokens input;
  std::int64_t choices = 1;  // Over all prompts; for embeddings, the number of vectors.
  std::int64_t steps = 0;    // A step makes one token of each choice.
  std::int64_t hidden_steps = 0;
  bool cut_short = false;

  Tokens kv_tokens() const { return input + Tokens{steps} * choices; }
};

// Why a request gets status 400.
struct Complaint {
  std::string message;
  std::string_view code = "invalid_request";
};

// `script` is the engine's own, which the body's `fake` object overrides.
std::variant<Job, Complaint> read_job(Route route, std::string_view body, const Script& script,
                                      Tokens context_window);

// Applies a JSON object of settings: all of them, or with a complaint, none.
std::optional<Complaint> apply_control(std::string_view body, Script& script, Bypass& bypass);

}  // namespace tokenweir::fake
