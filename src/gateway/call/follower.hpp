// Follows a background response, which the upstream works on with no connection open, to its end. Used on
// its loop's thread alone.
#pragma once

#include <optional>
#include <string>

#include "gateway/call/submission.hpp"
#include "gateway/context.hpp"
#include "net/whole_fetch.hpp"

namespace tokenweir {

class Follower {
 public:
  // Takes the last that was learned. Its `usage` is empty if the end could not be seen.
  using Done = absl::AnyInvocable<void(const AnswerFacts&)>;

  // The submission and the URL must outlive it. At `deadline` the response is cancelled.
  Follower(Context& context, const Submission& submission, const Url& url, std::string_view response_id,
           Instant deadline, Done done);

 private:
  void ask();
  void take(net::WholeAnswer answer);

  Context& context_;
  const Submission& submission_;
  const Url& url_;
  std::string path_;
  Instant deadline_;
  Done done_;

  Duration pause_ = 250ms;
  bool cancelled_ = false;
  net::Timer next_;
  std::optional<net::WholeFetch> fetch_;
};

}  // namespace tokenweir
