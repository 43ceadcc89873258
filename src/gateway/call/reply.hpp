// A request's way back to its client. Used on its loop's thread alone.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "gateway/context.hpp"
#include "net/server.hpp"
#include "protocol/format.hpp"

namespace tokenweir {

// Once the answer has ended or the client has gone, whatever is sent is dropped.
class Reply {
 public:
  // It views `request_id`.
  Reply(Context& context, net::Exchange& exchange, const Format& format, std::string_view request_id)
      : context_{context}, exchange_{&exchange}, format_{format}, request_id_{request_id} {}

  // Null once it is over.
  const net::RequestHead* request() const { return exchange_ == nullptr ? nullptr : &exchange_->head(); }
  std::size_t backlog() const { return exchange_ == nullptr ? 0 : exchange_->backlog(); }

  // What the head will report, when it is sent.
  Rates rates;
  std::optional<Tokens> changed_output_cap;
  std::string removed_tools;
  std::string fallback;  // The model that stood in.
  std::optional<Duration> queued;
  std::string_view cache;  // Static text.

  // `headers` are whole lines.
  void send(int status, std::string_view headers, std::string_view body);
  void send_error(const Refusal& error, std::string_view headers = {});
  void start_stream(int status, std::string_view headers);
  void write(std::string_view events);
  void finish_stream(std::string_view last_events);
  void abort();
  void forget_client() { exchange_ = nullptr; }
  // Sends all the rest through `through`, and returns where it went before. Requires that it is not over.
  net::Exchange& divert(net::Exchange& through) { return *std::exchange(exchange_, &through); }

 private:
  std::string& start_headers(std::string_view first);

  Context& context_;
  net::Exchange* exchange_;
  const Format& format_;
  std::string_view request_id_;
};

}  // namespace tokenweir
