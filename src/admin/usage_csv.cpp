#include "admin/usage_csv.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "core/text.hpp"

namespace tokenweir {
namespace {

bool starts_formula(std::string_view text) {
  // Some East Asian spreadsheets take the full-width forms too.
  constexpr auto signs =
      std::to_array<std::string_view>({"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"});
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \"")));
  return std::ranges::any_of(signs, [&](std::string_view sign) { return text.starts_with(sign); });
}

}  // namespace

// Where the list separator is a semicolon, a spreadsheet starts a cell after each one, quoted or not.
CsvLine& CsvLine::text(std::string_view name, std::string_view value) {
  const std::string clean = printable(value, std::numeric_limits<int>::max());
  std::string cell;
  for (std::size_t at = 0; at < clean.size(); ++at) {
    const bool may_start_cell = at == 0 || clean[at - 1] == ';' || clean[at - 1] == ',';
    if (may_start_cell && starts_formula(std::string_view{clean}.substr(at))) cell += '\'';
    cell.append(clean[at] == '"' ? 2 : 1, clean[at]);
  }
  return raw(name, cell.find_first_of("\",; ") == std::string::npos ? cell : '"' + cell + '"');
}

CsvLine& CsvLine::raw(std::string_view name, std::string_view value) {
  if (!std::exchange(is_first_, false)) out_ += ',';
  out_ += kind_ == Of::names ? name : value;
  return *this;
}

}  // namespace tokenweir
