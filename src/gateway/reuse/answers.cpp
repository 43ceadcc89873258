#include "gateway/reuse/answers.hpp"

#include "gateway/context.hpp"
#include "gateway/snapshot.hpp"

namespace tokenweir {

// UNBUILT
Answers::Answers(Context&, const std::shared_ptr<const Snapshot>&) {}
Answers::~Answers() = default;
void Answers::reload(const std::shared_ptr<const Snapshot>&) {}

}  // namespace tokenweir
