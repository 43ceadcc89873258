#include "gateway/prefix/router.hpp"

#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// UNBUILT
PrefixRouter::PrefixRouter(Context&, const std::shared_ptr<const Snapshot>&) {}
PrefixRouter::~PrefixRouter() = default;
void PrefixRouter::reload(const std::shared_ptr<const Snapshot>&) {}
std::vector<std::int64_t> PrefixRouter::match(const Upstream&, std::string_view, const PrefixMarks&, Tokens) {
  return {};
}
void PrefixRouter::note(const Upstream&, std::size_t, std::string_view, const PrefixMarks&) {}
std::string PrefixRouter::cache_salt(const Upstream&, std::string_view) const { return {}; }

}  // namespace tokenweir
