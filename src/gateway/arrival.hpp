// What is known of a request when its head has come. A plain value.
#pragma once

#include <memory>
#include <string>

#include "gateway/snapshot.hpp"

namespace tokenweir {

struct Arrival {
  std::shared_ptr<const Snapshot> snapshot;
  std::shared_ptr<const Key> key;  // It lasts as long as this and the snapshot both do.
  std::string ip;                  // For the log.
  std::string subscriber;          // What per-address limits count under.
  Time time;
};

}  // namespace tokenweir
