#include "net/parser.hpp"

#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/version.hpp>

namespace tokenweir::net {

namespace http = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

class Parser::Message {
 public:
  virtual ~Message() = default;

  virtual void restart() = 0;
  // Uses some of the input, giving at most one part of the body.
  virtual std::size_t put(std::string_view input, error_code& error) = 0;

  std::string_view body;
  bool body_expected = true;
  bool head_done = false;
  bool done = false;
  bool keep_alive = false;
  bool http_1_0 = false;
  bool ends_at_close = false;
  bool unclear_length = false;
};

namespace {

template <class Head>
class BeastParser final : public http::basic_parser<std::is_same_v<Head, RequestHead>> {
 public:
  BeastParser(Head& head, Parser::Message& message) : head_{head}, message_{message} {
    this->header_limit(Parser::max_head);
    this->body_limit(std::numeric_limits<std::int64_t>::max());
  }

 private:
  static constexpr bool is_request = std::is_same_v<Head, RequestHead>;

  void on_request_impl(http::verb, Text method, Text target, int version, error_code&) override {
    if constexpr (is_request) {
      head_.method.assign(method.data(), method.size());
      head_.target.assign(target.data(), target.size());
    }
    message_.http_1_0 = version == 10;
  }
  void on_response_impl(int status, Text, int, error_code&) override {
    if constexpr (!is_request) head_.status = status;
  }
  void on_field_impl(http::field, Text name, Text value, error_code&) override {
    // Trailers come too late to be checked, so they must not pass for headers.
    if (!message_.head_done) head_.headers.add({name.data(), name.size()}, {value.data(), value.size()});
  }
#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(http::field, Text, Text, error_code&) override {}
#endif
  void on_header_impl(error_code&) override {
    // Another server on the path might frame the message differently from us.
    const auto coding = head_.headers.find("transfer-encoding");
    message_.unclear_length = coding && (!equals_ignoring_case(*coding, "chunked") ||
                                         head_.headers.count("transfer-encoding") > 1 ||
                                         head_.headers.find("content-length") || message_.http_1_0);
    message_.head_done = true;
  }
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  std::size_t on_body_impl(Text body, error_code&) override {
    message_.body = {body.data(), body.size()};
    return body.size();
  }
  void on_chunk_header_impl(std::uint64_t, Text, error_code&) override {}
  std::size_t on_chunk_body_impl(std::uint64_t, Text body, error_code& error) override {
    return on_body_impl(body, error);
  }
  void on_finish_impl(error_code&) override {}

  Head& head_;
  Parser::Message& message_;
};

template <class Head>
class MessageOf final : public Parser::Message {
 public:
  explicit MessageOf(Head& head) : head_{head}, parser_{std::in_place, head, *this} {}

  void restart() override {
    head_.headers.clear();
    if constexpr (std::is_same_v<Head, RequestHead>) {
      head_.method.clear();
      head_.target.clear();
      head_.content_length.reset();
    }
    head_done = done = keep_alive = http_1_0 = ends_at_close = unclear_length = false;
    parser_.emplace(head_, *this);
  }

  std::size_t put(std::string_view input, error_code& error) override {
    const bool had_head = head_done;
    if (!body_expected && !parser_->got_some()) parser_->skip(true);
    const std::size_t used = parser_->put(boost::asio::const_buffer{input.data(), input.size()}, error);
    done = parser_->is_done();
    if (!error && head_done && !had_head) note_head();
    return used;
  }

 private:
  void note_head() {
    keep_alive = parser_->keep_alive();
    ends_at_close = parser_->need_eof();
    if constexpr (std::is_same_v<Head, RequestHead>) {
      if (const auto length = parser_->content_length()) head_.content_length = Bytes{saturate(*length)};
    }
  }

  Head& head_;
  std::optional<BeastParser<Head>> parser_;
};

constexpr std::string_view unclear_length =
    "its length must be given by one Content-Length or by Transfer-Encoding: chunked, and not by both";

std::string_view cause_of(const error_code& error) {
  if (error == http::error::bad_content_length || error == http::error::bad_transfer_encoding ||
      error == http::error::body_limit || error == http::error::multiple_content_length) {
    return unclear_length;
  }
  if (error == http::error::bad_chunk || error == http::error::bad_chunk_extension)
    return "a chunk is malformed";
  return "it is not valid HTTP/1.1";
}

}  // namespace

Parser::Parser(RequestHead& head) : message_{std::make_unique<MessageOf<RequestHead>>(head)} {}

Parser::Parser(ResponseHead& head) : message_{std::make_unique<MessageOf<ResponseHead>>(head)} {}

Parser::~Parser() = default;

void Parser::feed(std::string_view bytes) {
  input_ = kept_.empty() ? bytes : std::string_view{kept_.append(bytes)};
}

void Parser::keep_rest() {
  if (kept_.empty()) {
    kept_.assign(input_);
  } else if (input_.empty()) {
    std::string{}.swap(kept_);
  } else {
    kept_.erase(0, kept_.size() - input_.size());
  }
  input_ = kept_;
}

Parser::Step Parser::next() {
  if (std::exchange(ended_, false)) {
    message_->restart();
    head_given_ = false;
  }
  while (!message_->done && !input_.empty()) {
    error_code error;
    message_->body = {};
    input_.remove_prefix(message_->put(input_, error));
    if (error == http::error::header_limit) return {Event::head_too_large};
    if (error == http::error::need_more) {
      // Beast puts no bound on a chunk's header or on trailers.
      return input_.size() > max_head ? Step{Event::malformed, "a chunk's header is too long"} : Step{};
    }
    if (error) return {Event::malformed, cause_of(error)};
    if (message_->unclear_length) return {Event::malformed, unclear_length};
    if (message_->head_done && !std::exchange(head_given_, true)) return {Event::head};
    if (!message_->body.empty()) return {Event::body, message_->body};
  }
  ended_ = message_->done;
  return {ended_ ? Event::end : Event::need_more};
}

void Parser::expect_body(bool expected) { message_->body_expected = expected; }

bool Parser::keep_alive() const { return message_->keep_alive; }
bool Parser::is_http_1_0() const { return message_->http_1_0; }
bool Parser::has_body_left() const { return !message_->done; }
bool Parser::ends_at_close() const { return message_->ends_at_close; }

std::string_view reason_phrase(int status) {
  const http::status known = http::int_to_status(static_cast<unsigned>(status));
  if (known == http::status::unknown) return "Unknown";
  const Text phrase = http::obsolete_reason(known);
  return {phrase.data(), phrase.size()};
}

}  // namespace tokenweir::net
