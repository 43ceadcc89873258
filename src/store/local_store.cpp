#include "store/local_store.hpp"

#include <stdexcept>

#include "config/policy.hpp"
#include "store/local_ledger.hpp"

namespace tokenweir {
namespace {

// UNBUILT: the shelf and the journal.
class LocalStore final : public Store {
 public:
  explicit LocalStore(const Policy& policy) : ledger_{policy.server.data_dir} {}

  Ledger& ledger() override { return ledger_; }
  Shelf& shelf() override { throw std::logic_error("no shelf"); }
  Journal& journal() override { throw std::logic_error("no journal"); }
  bool is_shared() const override { return false; }
  UsageReport usage(const UsageQuery& query) override { return ledger_.usage(query); }
  bool close() override { return ledger_.close(); }

 private:
  LocalLedger ledger_;
};

}  // namespace

std::unique_ptr<Store> open_local_store(const Policy& policy) { return std::make_unique<LocalStore>(policy); }

}  // namespace tokenweir
