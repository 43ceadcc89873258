#include "gateway/identity/directory.hpp"

#include "gateway/context.hpp"
#include "gateway/identity/identity.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// UNBUILT
Directory::Directory(Context&, const std::shared_ptr<const Snapshot>&) {}
Directory::~Directory() = default;
void Directory::reload(const std::shared_ptr<const Snapshot>&) {}
std::variant<std::shared_ptr<const Key>, Refusal> Directory::identify(const Snapshot& snapshot,
                                                                      const net::Headers& headers, Time now) {
  auto found = tokenweir::identify(snapshot.policy(), headers, now);
  if (auto* refusal = std::get_if<Refusal>(&found)) return std::move(*refusal);
  return std::shared_ptr<const Key>{std::shared_ptr<void>{}, std::get<const Key*>(found)};
}
std::optional<Refusal> Directory::check_user(const Key&, std::string_view, Time) { return {}; }

}  // namespace tokenweir
