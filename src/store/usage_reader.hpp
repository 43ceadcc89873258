// Reads past usage, whether or not a gateway is running on the folder, and never delays one.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/usage_record.hpp"
#include "store/sqlite.hpp"
#include "store/usage_tally.hpp"

namespace tokenweir {

// For one thread at a time. Every call blocks, and throws std::runtime_error on failure.
class UsageReader {
 public:
  using Visitor = std::function<bool(std::int64_t id, const UsageRecord&)>;

  explicit UsageReader(const std::filesystem::path& data_dir);

  // It includes what the folder has of other replicas' sums. `held` and `in_flight` are zero: only the
  // running ledger knows them.
  UsageReport report(const UsageQuery& query);
  // Visits the matching records in the order of their ids, which start at 1, until `visit` returns false. It
  // begins beyond `after_id`, unless that is 0. A record's `route` and `error_code` last as long as the
  // reader.
  void records(const UsageQuery& query, std::int64_t after_id, const Visitor& visit);

  // Makes the next `add_to` see the store as it is now, whatever is written meanwhile.
  void freeze();
  void add_to(UsageTally& tally);

 private:
  // Both ends are included.
  struct IdRange {
    std::int64_t first;
    std::int64_t last;
  };

  std::vector<IdRange> ids_of(const UsageQuery& query, TimeSpan span);
  void visit_span(const UsageQuery& query, TimeSpan span, IdRange bounds, const Visitor& visit);
  bool visit_ids(const UsageQuery& query, TimeSpan span, IdRange ids, const Visitor& visit);
  std::string_view lasting(std::string_view text);

  Database database_;
  std::optional<Database> peers_;
  std::optional<Transaction> frozen_;
  std::set<std::string, std::less<>> static_texts_;
};

}  // namespace tokenweir
