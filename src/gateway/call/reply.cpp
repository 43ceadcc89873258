#include "gateway/call/reply.hpp"

#include <utility>

#include "gateway/reply_headers.hpp"

namespace tokenweir {

std::string& Reply::start_headers(std::string_view first) {
  std::string& headers = context_.headers.assign(first);
  net::append_header(headers, "x-request-id", request_id_);
  append_rate_headers(headers, rates);
  if (format_.dialect() == Dialect::anthropic) {
    net::append_header(headers, "request-id", request_id_);
    append_anthropic_rate_headers(headers, rates, utc_now());
  }
  if (!removed_tools.empty()) net::append_header(headers, "x-tokenweir-removed", removed_tools);
  if (!fallback.empty()) net::append_header(headers, "x-tokenweir-fallback", fallback);
  if (changed_output_cap) net::append_header(headers, "x-tokenweir-max-output", changed_output_cap->n);
  if (queued) net::append_header(headers, "x-tokenweir-queue-ms", *queued / 1ms);
  if (!cache.empty()) net::append_header(headers, "x-tokenweir-cache", cache);
  return headers;
}

void Reply::send(int status, std::string_view headers, std::string_view body) {
  if (auto* exchange = std::exchange(exchange_, nullptr))
    exchange->respond(status, start_headers(headers), body);
}

void Reply::send_error(const Refusal& error, std::string_view headers) {
  std::string all{json_content_type};
  append_refusal_headers(all.append(headers), error);
  send(status_of(error.code), all, format_.error_body(error));
}

void Reply::start_stream(int status, std::string_view headers) {
  if (exchange_ == nullptr) return;
  // Either would let a proxy in front of us hold events back.
  exchange_->start_stream(
      status, start_headers(headers).append("cache-control: no-cache\r\nx-accel-buffering: no\r\n"));
}

void Reply::write(std::string_view events) {
  if (exchange_ != nullptr) exchange_->write(events);
}

void Reply::finish_stream(std::string_view last_events) {
  if (auto* exchange = std::exchange(exchange_, nullptr)) exchange->finish(last_events);
}

void Reply::abort() {
  if (auto* exchange = std::exchange(exchange_, nullptr)) exchange->abort();
}

}  // namespace tokenweir
