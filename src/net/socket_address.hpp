// An address as the kernel takes it. A plain value.
#pragma once

#include <sys/socket.h>

#include "core/address.hpp"
#include "net/descriptor.hpp"

namespace tokenweir::net {

struct SocketAddress {
  static SocketAddress of(const Endpoint& endpoint);

  Endpoint endpoint() const;
  // A TCP socket of its family that neither blocks nor delays small writes. None, and `errno`, on failure.
  Descriptor open_socket() const;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

}  // namespace tokenweir::net
