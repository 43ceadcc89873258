#include "net/transport.hpp"

#include <optional>

#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <unistd.h>

#include "net/channel.hpp"
#include "net/loop_core.hpp"

namespace tokenweir::net {
namespace {

using boost::asio::ip::tcp;
using boost::system::error_code;
using Next = Progress::Next;
using Socket = boost::asio::basic_stream_socket<tcp, Executor>;
using Resolver = boost::asio::ip::basic_resolver<tcp, Executor>;

class SocketTransport final : public Transport, public std::enable_shared_from_this<SocketTransport> {
 public:
  SocketTransport(Loop& loop, std::shared_ptr<User> user)
      : core_{loop.core()}, socket_{core_.io.get_executor()}, user_{std::move(user)} {}

  void start_accepted(int descriptor, const TlsContext* tls) {
    error_code error;
    // The family matters only for naming addresses, which this socket is never asked to do.
    if (socket_.assign(tcp::v6(), descriptor, error)) {
      ::close(descriptor);
      return soon([failure = error.message()](SocketTransport& self) { self.fail(failure); });
    }
    start_channel(tls, "");
  }

  void start_connecting(const Url& url, std::shared_ptr<const TlsContext> tls) {
    error_code not_an_address;
    const auto address = boost::asio::ip::make_address(url.host, not_an_address);
    if (!not_an_address) return connect_to({{address, url.port}}, url.host, std::move(tls));

    resolver_ = std::make_unique<Resolver>(core_.io.get_executor());
    resolver_->async_resolve(url.host, std::to_string(url.port), Resolver::numeric_service,
                             [self = shared_from_this(), host = url.host, context = std::move(tls)](
                                 const error_code& error, const Resolver::results_type& found) {
                               if (error)
                                 return self->fail("cannot resolve " + host + ": " + error.message());
                               if (self->user_) self->connect_to({found.begin(), found.end()}, host, context);
                             });
  }

  void start_tls(const TlsContext& tls, const std::string& server_name) override {
    open_ = false;
    start_channel(&tls, server_name);
  }

  // A small reply to what was just read waits for the end of the loop's turn. A send evicts our code from the
  // processor's caches, so a turn's requests are far cheaper if all are handled before any is sent. The peer
  // has just spoken, so the kernel has room, and the bytes are not counted as a backlog.
  void write(std::initializer_list<std::string_view> parts) override {
    constexpr std::size_t small = 2048;
    std::size_t size = 0;
    for (const std::string_view part : parts) size += part.size();
    write_staged();
    if (!std::exchange(just_read_, false) || size > small || backlog() > 0) return write_now(parts);
    staged_.reserve(size);
    for (const std::string_view part : parts) staged_.append(part);
    soon([](SocketTransport& self) { self.write_staged(); });
  }

  void write_staged() {
    if (staged_.empty()) return;
    write_now({staged_});
    staged_.clear();
  }

  void write_now(std::initializer_list<std::string_view> parts) {
    if (!user_ || unwritable_) return;
    const bool was_idle = backlog() == 0;
    // Through TLS the parts are joined first, so that they make one record.
    const bool direct = was_idle && !channel_->is_tls();
    const Progress progress = direct ? channel_->write(parts) : Progress{};
    std::size_t written = progress.bytes;
    for (const std::string_view part : parts) {
      if (written < part.size()) backlog_.append(part.substr(written));
      written -= std::min(written, part.size());
    }
    if (direct) {
      after_write(progress.next);
    } else if (was_idle) {
      flush();
    }
  }

  std::size_t backlog() const override { return backlog_.size() - flushed_; }

  void set_reading(bool reading) override {
    if (std::exchange(reading_, reading) || !reading || !open_) return;
    // TLS may have bytes of its own that the socket won't announce.
    soon([](SocketTransport& self) { self.read(); });
  }

  void end_writing() override {
    write_staged();
    if (user_) channel_->end_writing();
    unwritable_ = true;
  }

  void close() override {
    write_staged();
    error_code ignored;
    std::ignore = socket_.close(ignored);
    // Names are resolved one at a time, so abandoned ones must not keep those that follow waiting.
    if (resolver_) resolver_->cancel();
    drop_backlog();
    user_.reset();
  }

  void reset() override {
    error_code ignored;
    std::ignore = socket_.set_option(Socket::linger{true, 0}, ignored);
    close();
  }

 private:
  template <class Step>
  void soon(Step&& step) {
    boost::asio::post(socket_.get_executor(), [self = shared_from_this(), run = std::forward<Step>(step)] {
      if (self->user_) run(*self);
    });
  }

  void connect_to(const std::vector<tcp::endpoint>& endpoints, const std::string& host,
                  std::shared_ptr<const TlsContext> tls) {
    boost::asio::async_connect(socket_, endpoints,
                               [self = shared_from_this(), host, context = std::move(tls)](
                                   const error_code& error, const tcp::endpoint&) {
                                 if (error) return self->fail("cannot connect: " + error.message());
                                 if (!self->user_) return;
                                 error_code ignored;
                                 std::ignore = self->socket_.set_option(tcp::no_delay{true}, ignored);
                                 self->start_channel(context.get(), host);
                               });
  }

  void start_channel(const TlsContext* tls, const std::string& server_name) {
    error_code ignored;
    if (tls != nullptr) std::ignore = socket_.native_non_blocking(true, ignored);
    channel_.emplace(socket_.native_handle(), tls, server_name);
    soon([](SocketTransport& self) { self.shake_hands(); });
  }

  // Runs `step` when the socket is ready for what the channel asked. `awaited` keeps that to one at a time.
  void await(Next next, bool SocketTransport::* awaited, void (SocketTransport::*step)()) {
    if (std::exchange(this->*awaited, true)) return;
    socket_.async_wait(next == Next::await_readable ? Socket::wait_read : Socket::wait_write,
                       [self = shared_from_this(), awaited, step](const error_code& error) {
                         (*self).*awaited = false;
                         if (error) return self->fail(error.message());
                         if (self->user_) ((*self).*step)();
                       });
  }

  void shake_hands() {
    const Next next = channel_->shake_hands();
    if (next == Next::closed) return fail("the peer closed the connection during the TLS handshake");
    if (next == Next::failed) return fail(channel_->failure());
    if (next != Next::go_on)
      return await(next, &SocketTransport::read_awaited_, &SocketTransport::shake_hands);
    open_ = true;
    const auto user = user_;
    user->on_open();
    if (user_) read();
  }

  // One read a turn, so that a fast peer can't keep the loop to itself.
  void read() {
    if (!reading_) return;
    const Progress progress = channel_->read(core_.read_buffer);
    if (progress.bytes > 0) {
      just_read_ = true;
      const auto user = user_;
      user->on_bytes({core_.read_buffer.data(), progress.bytes});
      if (!user_ || !open_) return;
    }
    if (progress.next == Next::closed) return fail("");
    if (progress.next == Next::failed) return fail(channel_->failure());
    if (!reading_) return;
    if (progress.next == Next::go_on) return soon([](SocketTransport& self) { self.read(); });
    // For the same reason as a write, it waits for the end of the turn.
    soon([next = progress.next](SocketTransport& self) {
      self.await(next, &SocketTransport::read_awaited_, &SocketTransport::read);
    });
  }

  void flush() {
    const std::string_view rest = std::string_view{backlog_}.substr(flushed_);
    const Progress progress = channel_->write({&rest, 1});
    flushed_ += progress.bytes;
    if (backlog() == 0) {
      drop_backlog();
    } else if (flushed_ > backlog()) {
      backlog_.erase(0, std::exchange(flushed_, 0));
    }
    after_write(progress.next);
  }

  void after_write(Next next) {
    if (next == Next::closed || next == Next::failed) {
      unwritable_ = true;
      drop_backlog();
    } else if (next != Next::go_on) {
      await(next, &SocketTransport::write_awaited_, &SocketTransport::flush_and_tell);
    }
  }

  void flush_and_tell() {
    flush();
    const auto user = user_;
    user->on_written();
  }

  void drop_backlog() {
    constexpr std::size_t worth_keeping = 2048;
    if (backlog_.capacity() > worth_keeping) std::string{}.swap(backlog_);
    backlog_.clear();
    flushed_ = 0;
  }

  void fail(const std::string& failure) {
    const auto user = user_;
    close();
    if (user) user->on_closed(failure);
  }

  Loop::Core& core_;
  Socket socket_;
  std::unique_ptr<Resolver> resolver_;
  std::optional<Channel> channel_;
  std::shared_ptr<User> user_;  // Null once closed.
  std::string staged_;
  std::string backlog_;
  std::size_t flushed_ = 0;  // How much of `backlog_` has been written.
  bool just_read_ = false;   // Since the last write.
  bool open_ = false;
  bool reading_ = true;
  bool unwritable_ = false;
  bool read_awaited_ = false;
  bool write_awaited_ = false;
};

}  // namespace

std::shared_ptr<Transport> Transport::adopt(Loop& loop, int descriptor, const TlsContext* tls,
                                            std::shared_ptr<User> user) {
  auto transport = std::make_shared<SocketTransport>(loop, std::move(user));
  transport->start_accepted(descriptor, tls);
  return transport;
}

std::shared_ptr<Transport> Transport::connect(Loop& loop, const Url& url,
                                              std::shared_ptr<const TlsContext> tls,
                                              std::shared_ptr<User> user) {
  auto transport = std::make_shared<SocketTransport>(loop, std::move(user));
  transport->start_connecting(url, std::move(tls));
  return transport;
}

}  // namespace tokenweir::net
