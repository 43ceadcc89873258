// Whose a response is that an upstream keeps, and how large. A plain value; none of its content is here.
#pragma once

#include <string>

#include "core/time.hpp"
#include "core/units.hpp"

namespace tokenweir {

struct StoredResponse {
  std::string id;  // The upstream's; at most 256 bytes.
  std::string tenant;
  std::string model;  // As the client named it.
  std::string upstream;
  std::string replica;  // Pool::Replica::id.
  Tokens size;          // The most input that continuing it brings: all that went in and came out.
  Time time;
};

}  // namespace tokenweir
