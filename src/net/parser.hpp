// Splits a connection's bytes into HTTP messages. No I/O.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "net/client.hpp"
#include "net/server.hpp"

namespace tokenweir::net {

class Parser {
 public:
  enum class Event { need_more, head, body, end, head_too_large, malformed };

  struct Step {
    Event event = Event::need_more;
    std::string_view text;  // A part of the body, valid until the next call; or what is malformed.
  };

  static constexpr std::size_t max_head = 64 * 1024;

  // Each message's head is read into `head`, which must outlive the parser.
  explicit Parser(RequestHead& head);
  explicit Parser(ResponseHead& head);
  ~Parser();

  // Gives it more input, which it views until `keep_rest` copies what `next` has not used.
  void feed(std::string_view bytes);
  void keep_rest();
  std::size_t unused() const { return input_.size(); }

  // False before the answer to a HEAD, which ends at its head whatever length it declares.
  void expect_body(bool expected);

  // After `end` it starts on another message.
  Step next();

  // These describe the current message, from its `head` until the call after its `end`.
  bool keep_alive() const;
  bool is_http_1_0() const;
  bool has_body_left() const;
  bool ends_at_close() const;

  class Message;

 private:
  std::unique_ptr<Message> message_;
  std::string_view input_;
  std::string kept_;  // If not empty, `input_` is its tail.
  bool head_given_ = false;
  bool ended_ = false;
};

// "Too Many Requests"
std::string_view reason_phrase(int status);

}  // namespace tokenweir::net
