#include <stdexcept>

#include <boost/asio/ip/tcp.hpp>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/loop_core.hpp"
#include "net/server.hpp"

namespace tokenweir::net {
namespace {

namespace ip = boost::asio::ip;
using boost::system::error_code;

ip::tcp::endpoint to_asio(const Endpoint& endpoint) {
  const ip::address_v6 address{endpoint.address.bytes};
  if (address.is_v4_mapped()) return {ip::make_address_v4(ip::v4_mapped, address), endpoint.port};
  return {address, endpoint.port};
}

Endpoint from_asio(const ip::tcp::endpoint& endpoint) {
  const ip::address address = endpoint.address();
  const auto wide = address.is_v4() ? ip::make_address_v6(ip::v4_mapped, address.to_v4()) : address.to_v6();
  return {{wide.to_bytes()}, endpoint.port()};
}

}  // namespace

Accepted::~Accepted() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

class Listener::Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  Acceptor(Loop& loop, const Endpoint& endpoint, std::function<void(Accepted)> on_accept)
      : socket_{loop.core().io.get_executor()},
        on_accept_{std::move(on_accept)},
        retry_{loop, [this] { await_connections(); }} {
    const ip::tcp::endpoint address = to_asio(endpoint);
    error_code error;
    if (socket_.open(address.protocol(), error) || socket_.set_option(Socket::reuse_address{true}, error) ||
        socket_.bind(address, error) || socket_.listen(65535, error) || socket_.non_blocking(true, error) ||
        socket_.set_option(ip::tcp::no_delay{true}, error)) {
      throw std::runtime_error("cannot listen on " + endpoint.text() + ": " + error.message());
    }
    // Accepted sockets inherit both options. Without this one the kernel queues megabytes for a client
    // that has stopped reading before we can tell.
    const int unsent_bytes = 128 * 1024;
    ::setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent_bytes, sizeof unsent_bytes);
  }

  Endpoint endpoint() const { return from_asio(socket_.local_endpoint()); }

  void await_connections() {
    socket_.async_wait(Socket::wait_read, [self = shared_from_this()](const error_code& error) {
      if (!error) self->accept_some();
    });
  }

  void close() {
    error_code ignored;
    std::ignore = socket_.close(ignored);
    retry_.cancel();
  }

 private:
  using Socket = boost::asio::basic_socket_acceptor<ip::tcp, Executor>;

  // Asio's own accept would tie each socket to this loop, and it may be served on another.
  void accept_some() {
    for (int turn = 0; turn < 64 && socket_.is_open(); ++turn) {
      ip::tcp::endpoint peer;
      auto size = static_cast<socklen_t>(peer.capacity());
      const int descriptor =
          ::accept4(socket_.native_handle(), peer.data(), &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (descriptor >= 0) {
        on_accept_(Accepted{descriptor, from_asio(peer).address});
      } else if (errno == EAGAIN) {
        break;
      } else if (errno != ECONNABORTED && errno != EINTR) {
        // Most likely out of descriptors. The connection stays queued, so trying again at once would spin.
        return retry_.set_in(50ms);
      }
    }
    if (socket_.is_open()) await_connections();
  }

  Socket socket_;
  std::function<void(Accepted)> on_accept_;
  Timer retry_;
};

Listener::Listener(Loop& loop, const Endpoint& endpoint, std::function<void(Accepted)> on_accept)
    : acceptor_{std::make_shared<Acceptor>(loop, endpoint, std::move(on_accept))} {
  acceptor_->await_connections();
}

Listener::~Listener() { acceptor_->close(); }

Endpoint Listener::endpoint() const { return acceptor_->endpoint(); }

}  // namespace tokenweir::net
