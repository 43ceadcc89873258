// Who is known, and who is blocked: the file's tenants and keys, with what operators have changed since.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <variant>

#include "config/policy.hpp"
#include "net/headers.hpp"

namespace tokenweir {

class Context;
class Snapshot;

// Thread-safe.
class Directory {
 public:
  Directory(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  ~Directory();
  void reload(const std::shared_ptr<const Snapshot>& snapshot);

  // A stranger is refused with `invalid_api_key`. The key may view the snapshot.
  std::variant<std::shared_ptr<const Key>, Refusal> identify(const Snapshot& snapshot,
                                                             const net::Headers& headers, Time now);
  // For a user whom only the body or a header names.
  std::optional<Refusal> check_user(const Key& key, std::string_view user, Time now);
};

}  // namespace tokenweir
