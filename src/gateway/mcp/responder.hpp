// Answers one MCP request: as JSON or, once anything has had to go ahead of the response, as a stream.
#pragma once

#include <string>
#include <string_view>

#include "net/server.hpp"

namespace tokenweir::mcp {

// For its loop's thread alone. With no client, each call does nothing.
class Responder {
 public:
  explicit Responder(net::Exchange& exchange);

  // Null once the client has been answered, or has gone.
  const net::RequestHead* request() const { return exchange_ == nullptr ? nullptr : &exchange_->head(); }
  bool can_stream() const { return exchange_ != nullptr && accepts_stream_; }
  void forget_client() { exchange_ = nullptr; }

  // These two do nothing unless it `can_stream`.
  void send_ahead(std::string_view message);
  void keep_alive() { write(": waiting\n\n"); }
  // An empty message is for a notification. A stream has had its status already.
  void finish(int status, std::string_view message);

  std::string headers;  // Whole lines, which go out with the first bytes.

 private:
  void write(std::string_view events);

  net::Exchange* exchange_;
  bool accepts_stream_;
  bool streaming_ = false;
};

}  // namespace tokenweir::mcp
