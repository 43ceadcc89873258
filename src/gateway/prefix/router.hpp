// Remembers which replica of an upstream has seen which prefix.
#pragma once

#include <memory>
#include <string>

#include "gateway/prefix/marks.hpp"

namespace tokenweir {

class Context;
class Snapshot;

// Thread-safe.
class PrefixRouter {
 public:
  PrefixRouter(Context& chores, const std::shared_ptr<const Snapshot>& snapshot);
  ~PrefixRouter();
  void reload(const std::shared_ptr<const Snapshot>& snapshot);

  // For Ticket::affinity. Both require some marks.
  std::vector<std::int64_t> match(const Upstream& upstream, std::string_view tenant, const PrefixMarks& marks,
                                  Tokens input);
  void note(const Upstream& upstream, std::size_t replica, std::string_view tenant, const PrefixMarks& marks);
  // For an upstream with `cache_salt`.
  std::string cache_salt(const Upstream& upstream, std::string_view tenant) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tokenweir
