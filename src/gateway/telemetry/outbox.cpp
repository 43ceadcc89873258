#include "gateway/telemetry/outbox.hpp"

#include <spdlog/spdlog.h>

#include "core/text.hpp"
#include "gateway/reply_headers.hpp"

namespace tokenweir {
namespace {

constexpr Duration timeout = 10s;
constexpr std::chrono::seconds longest_wait = 60s;

bool may_pass(int status) { return status == 0 || status == 408 || status == 429 || status >= 500; }

}  // namespace

void Outbox::set_destination(const Destination* destination) {
  destination_.reset();
  if (destination == nullptr) return;
  try {
    tls_ = destination->origin.tls ? net::TlsContext::for_client(destination->ca_file) : nullptr;
    destination_ = *destination;
  } catch (const std::runtime_error& error) {
    spdlog::error("{}: nothing will be sent: {}", rules_.name, error.what());
  }
}

void Outbox::post(Letter letter) {
  if (letters_.size() >= rules_.most_letters ||
      std::cmp_greater_equal(std::ranges::count(letters_, letter.sender, &Letter::sender),
                             rules_.most_per_sender)) {
    return finish(std::move(letter), false);
  }
  letters_.push_back(std::move(letter));
  if (letters_.size() == 1) next_.set_in(0s);
}

void Outbox::send() {
  if (!destination_) {
    for (Letter& letter : std::exchange(letters_, {})) finish(std::move(letter), false);
    return;
  }
  const Letter& letter = letters_.front();
  std::string headers{json_content_type};
  if (letter.headers) headers += letter.headers(letter.body);
  for (const auto& [name, value] : destination_->headers) net::append_header(headers, name, value);
  sending_to_ = destination_->origin;
  fetch_.emplace(context_.loop, context_.client,
                 net::ClientRequest{.url = &sending_to_,
                                    .tls = tls_,
                                    .path = destination_->target,
                                    .headers = headers,
                                    .body = letter.body},
                 timeout, mebibytes(1), [this](const net::WholeAnswer& answer) { on_answer(answer); });
}

void Outbox::on_answer(const net::WholeAnswer& answer) {
  if (may_pass(answer.status) && ++tries_ < rules_.tries) {
    const std::chrono::seconds asked{
        parse_digits<std::uint16_t>(answer.headers.find("retry-after").value_or("")).value_or(0)};
    return next_.set_in(std::min(longest_wait, std::max(asked, std::chrono::seconds{1 << (tries_ - 1)})));
  }
  const bool delivered = answer.status >= 200 && answer.status < 300;
  if (!delivered) {
    spdlog::warn("{}: gave up a delivery to {}: {}", rules_.name, sending_to_.host,
                 answer.status == 0 ? answer.error : fmt::format("status {}", answer.status));
  }
  tries_ = 0;
  Letter letter = std::move(letters_.front());
  letters_.pop_front();
  if (!letters_.empty()) next_.set_in(0s);
  finish(std::move(letter), delivered);
}

void Outbox::finish(Letter letter, bool delivered) {
  context_.shared.metrics.count_delivery(rules_.name, delivered);
  if (letter.done) letter.done(delivered);
}

}  // namespace tokenweir
