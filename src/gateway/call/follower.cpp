#include "gateway/call/follower.hpp"

#include "gateway/forwarding.hpp"

namespace tokenweir {
namespace {

constexpr Duration longest_pause = 2s;
constexpr Duration poll_timeout = 30s;
// How long after its deadline a response may take to show that it has been cancelled.
constexpr Duration time_to_cancel = 30s;

}  // namespace

Follower::Follower(Context& context, const Submission& submission, const Url& url,
                   std::string_view response_id, Instant deadline, Done done)
    : context_{context},
      submission_{submission},
      url_{url},
      path_{"/responses/" + std::string{response_id}},
      deadline_{deadline},
      done_{std::move(done)},
      next_{context.loop, [this] { ask(); }} {
  next_.set_in(pause_);
}

void Follower::ask() {
  const Upstream& upstream = *submission_.model->upstream;
  const bool cancels = !cancelled_ && instant_now() >= deadline_;
  const Route route{&submission_.format, cancels ? "POST" : "GET", cancels ? path_ + "/cancel" : path_};
  std::string headers;
  append_forwarded_headers(headers, upstream, route, {});
  const std::string target = upstream_target(upstream, url_, route, "");
  fetch_.emplace(context_.loop, context_.client,
                 net::ClientRequest{.url = &url_,
                                    .tls = submission_.snapshot->tls_for(upstream),
                                    .method = route.method,
                                    .path = target,
                                    .headers = headers,
                                    .connect_timeout = upstream.timeouts.connect},
                 poll_timeout, submission_.snapshot->policy().edge.max_answer,
                 [this, cancels](net::WholeAnswer answer) {
                   cancelled_ = cancelled_ || (cancels && answer.status != 0 && answer.status < 500);
                   take(std::move(answer));
                 });
}

void Follower::take(net::WholeAnswer answer) {
  AnswerFacts facts;
  if (answer.status == 200) facts = submission_.format.read_answer(answer.body, submission_.counting());
  const Instant now = instant_now();
  const bool deleted = answer.status == 404;
  if (facts.finished || deleted || now >= deadline_ + time_to_cancel) return done_(facts);
  pause_ = std::min(pause_ * 2, longest_pause);
  next_.set(now < deadline_ ? std::min(now + pause_, deadline_) : now + 1s);
}

}  // namespace tokenweir
