#include "net/client_connection.hpp"

#include <array>
#include <utility>

#include "core/text.hpp"

namespace tokenweir::net {
namespace {

// Uvicorn, which serves vLLM, and Node close idle connections after five seconds.
constexpr Duration idle_lifetime = 4s;
// A close that comes this soon after a reuse crossed the request on its way.
constexpr Duration stale_window = 1s;

constexpr Duration time_to_finish = 1s;

class Nobody final : public Reader {
  void on_head(const ResponseHead& /*head*/) override {}
  void on_data(std::string_view /*bytes*/) override {}
  void on_end() override {}
  void on_error(const FetchError& /*error*/) override {}
};

}  // namespace

ClientConnection::ClientConnection(Loop& loop, Client::Pools& pools, std::string origin)
    : loop_{loop}, pools_{pools}, origin_{std::move(origin)}, deadline_{loop, [this] { on_deadline(); }} {}

void ClientConnection::send(const ClientRequest& request, Reader& reader) {
  reader_ = &reader;
  ++turn_;
  idle_ = replied_ = has_final_head_ = false;
  if (!open_) authority_ = request.url->authority();

  outgoing_.assign(request.method).append(" ").append(request.url->path).append(request.path);
  if (outgoing_.back() == ' ') outgoing_ += '/';
  outgoing_.append(" HTTP/1.1\r\nhost: ").append(authority_).append("\r\naccept-encoding: identity\r\n");
  if (request.method != "GET") append_header(outgoing_, "content-length", size_in_bytes(request.body).n);
  outgoing_.append(request.headers).append("\r\n");

  if (open_) {
    deadline_.cancel();
    sent_at_ = instant_now();
    return transport_->write({outgoing_, request.body});
  }
  outgoing_.append(request.body);
  if (request.url->tls) tls_ = request.tls ? request.tls : TlsContext::for_client({});
  transport_ = Transport::connect(loop_, *request.url, tls_, shared_from_this());
  deadline_.set_in(request.connect_timeout);
}

void ClientConnection::let_finish() {
  static Nobody nobody;
  reader_ = &nobody;
  finishing_ = true;
  pools_.put_back("", *this);
  deadline_.set_in(time_to_finish);
  transport_->set_reading(true);
}

void ClientConnection::leave_pool() {
  if (std::exchange(idle_, false)) pools_.forget(origin_, *this);
  if (std::exchange(finishing_, false)) pools_.forget("", *this);
}

void ClientConnection::close() {
  const auto self = shared_from_this();
  reader_ = nullptr;
  deadline_.cancel();
  leave_pool();
  transport_->close();
}

void ClientConnection::fail(FetchError::Kind kind, std::string detail) {
  const auto self = shared_from_this();
  Reader* reader = reader_;
  close();
  if (reader != nullptr) reader->on_error({kind, std::move(detail)});
}

void ClientConnection::on_deadline() { fail(FetchError::Kind::unreachable, "cannot connect: timed out"); }

void ClientConnection::on_open() {
  open_ = true;
  deadline_.cancel();
  transport_->write({outgoing_});
  std::string{}.swap(outgoing_);
}

void ClientConnection::on_closed(const std::string& failure) {
  if (!open_) return fail(FetchError::Kind::unreachable, failure);
  if (reader_ != nullptr && failure.empty() && has_final_head_ && parser_.ends_at_close()) {
    return end_answer(false);
  }
  const bool stale = turn_ > 1 && !replied_ && instant_now() - sent_at_ < stale_window;
  fail(stale ? FetchError::Kind::stale : FetchError::Kind::broken,
       failure.empty() ? "the connection closed before the answer was complete" : failure);
}

void ClientConnection::on_bytes(std::string_view bytes) {
  // Nothing was asked, so whatever this is can't be taken for the next answer.
  if (reader_ == nullptr) return close();
  replied_ = true;
  parser_.feed(bytes);
  while (reader_ != nullptr) {
    const Parser::Step step = parser_.next();
    switch (step.event) {
      case Parser::Event::need_more:
        parser_.keep_rest();
        return reader_->on_pause();
      case Parser::Event::head:
        take_head();
        break;
      case Parser::Event::body:
        take_body(step.text);
        break;
      case Parser::Event::end:
        if (!has_final_head_) break;
        return end_answer(parser_.keep_alive() && parser_.unused() == 0 && transport_->backlog() == 0);
      case Parser::Event::head_too_large:
        return fail(FetchError::Kind::broken, "the answer's headers are too large");
      case Parser::Event::malformed:
        return fail(FetchError::Kind::broken, "the answer cannot be read: " + std::string{step.text});
    }
  }
}

void ClientConnection::take_head() {
  if (head_.status < 200) return;
  has_final_head_ = true;
  const std::string_view coding = head_.headers.find("content-encoding").value_or("identity");
  if (equals_ignoring_case(coding, "gzip") || equals_ignoring_case(coding, "deflate")) {
    inflater_ = std::make_unique<Inflater>();
  } else if (!equals_ignoring_case(coding, "identity")) {
    return fail(FetchError::Kind::broken, "the answer has the unknown encoding " + printable(coding));
  }
  reader_->on_head(head_);
}

void ClientConnection::take_body(std::string_view part) {
  if (!inflater_) return reader_->on_data(part);
  std::array<char, 16384> buffer;
  for (bool more = true; more && reader_ != nullptr;) {
    const auto plain = inflater_->inflate(part, buffer);
    if (!plain) return fail(FetchError::Kind::broken, "the answer's gzip data is corrupt");
    more = !part.empty() || plain->size() == buffer.size();
    if (!plain->empty()) reader_->on_data(*plain);
  }
}

void ClientConnection::end_answer(bool reusable) {
  if (const auto inflater = std::move(inflater_); inflater && !inflater->is_whole()) {
    return fail(FetchError::Kind::broken, "the answer's gzip data is cut short");
  }
  Reader* reader = std::exchange(reader_, nullptr);
  if (reusable) {
    parser_.keep_rest();
    leave_pool();
    idle_ = true;
    pools_.put_back(origin_, *this);
    deadline_.set_in(idle_lifetime);
    transport_->set_reading(true);
  } else {
    close();
  }
  reader->on_end();
}

}  // namespace tokenweir::net
