#include "gateway/mcp/responder.hpp"

#include <utility>

#include "gateway/reply_headers.hpp"
#include "protocol/sse.hpp"

namespace tokenweir::mcp {
namespace {

// It has no id, so that no client tries to resume the stream.
std::string event_of(std::string_view message) {
  std::string event = "event: message\n";
  append_sse_data(event, message);
  return event;
}

bool accepts_stream(const net::Headers& headers) {
  for (std::size_t index = 0; index < headers.size(); ++index) {
    const auto [name, value] = headers[index];
    if (name == "accept" && value.find("text/event-stream") != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace

Responder::Responder(net::Exchange& exchange)
    : exchange_{&exchange}, accepts_stream_{accepts_stream(exchange.head().headers)} {}

void Responder::send_ahead(std::string_view message) { write(event_of(message)); }

void Responder::write(std::string_view events) {
  if (!can_stream()) return;
  if (!std::exchange(streaming_, true)) {
    exchange_->start_stream(
        200,
        headers + "content-type: text/event-stream\r\ncache-control: no-cache\r\nx-accel-buffering: no\r\n");
  }
  exchange_->write(events);
}

void Responder::finish(int status, std::string_view message) {
  net::Exchange* exchange = std::exchange(exchange_, nullptr);
  if (exchange == nullptr) return;
  if (streaming_) return exchange->finish(event_of(message));
  if (!message.empty()) headers += json_content_type;
  exchange->respond(status, headers, message);
}

}  // namespace tokenweir::mcp
