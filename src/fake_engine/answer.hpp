// The bytes of the fake engine's answers, in OpenAI's format. No I/O.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/time.hpp"
#include "fake_engine/job.hpp"

namespace tokenweir::fake {

// Each is one token in o200k_base and in cl100k_base, alone or joined to the others.
std::string_view word_at(std::int64_t position);

std::string error_body(int status, std::string_view code, std::string_view message);

// The job must outlive it.
class Answer {
 public:
  Answer(const Job& job, std::uint64_t id, Time created);

  // `position` counts the choice's visible tokens from 0.
  void append_token_event(std::string& out, std::int64_t choice, std::int64_t position) const;
  // Each choice's finish_reason, the usage if it was asked for, and [DONE].
  std::string last_events() const;
  std::string whole() const;

 private:
  void append_finish_reason(std::string& out) const;
  void append_usage(std::string& out) const;
  void append_whole_choice(std::string& out) const;

  const Job& job_;
  std::string opening_;  // Up to the `[` of the list of choices or vectors.
};

}  // namespace tokenweir::fake
