#include "store/local_store.hpp"

#include "config/policy.hpp"
#include "store/local_journal.hpp"
#include "store/local_ledger.hpp"
#include "store/local_shelf.hpp"

namespace tokenweir {
namespace {

class LocalStore final : public Store {
 public:
  explicit LocalStore(const Policy& policy)
      : ledger_{policy.server.data_dir, utc_now, *policy.records},
        shelf_{policy.server.data_dir},
        journal_{policy.server.data_dir} {}

  Ledger& ledger() override { return ledger_; }
  Shelf& shelf() override { return shelf_; }
  Journal& journal() override { return journal_; }
  bool is_shared() const override { return false; }
  UsageReport usage(const UsageQuery& query) override { return ledger_.usage(query); }
  bool close() override {
    journal_.close();
    const bool shelved = shelf_.close();
    return ledger_.close() && shelved;
  }

 private:
  LocalLedger ledger_;  // First, because it locks the folder.
  LocalShelf shelf_;
  LocalJournal journal_;
};

}  // namespace

std::unique_ptr<Store> open_local_store(const Policy& policy) { return std::make_unique<LocalStore>(policy); }

}  // namespace tokenweir
