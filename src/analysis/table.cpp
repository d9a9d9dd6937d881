#include "analysis/table.hpp"

#include <algorithm>
#include <functional>

namespace tracewick::analysis {

void Table::rank_by(std::string_view column) {
  const auto at = static_cast<std::size_t>(std::ranges::find(columns, column) - columns.begin());
  std::ranges::stable_sort(rows, std::greater{}, [at](const std::vector<Cell>& row) {
    return std::get<std::int64_t>(row.at(at));
  });
}

}  // namespace tracewick::analysis
