#include "readers/flight/file_names.hpp"

#include <string>
#include <vector>

#include "readers/duplicates.hpp"
#include "trace/ranks/rank_list.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::flight {

std::optional<std::int64_t> rank_in_name(std::string_view file_name) {
  const std::string name = trace::lower_case(unpacked_name(file_name).string());
  const std::size_t mark = name.rfind("rank");
  const std::vector<std::int64_t> marked =
      trace::ranks::numbers_in(mark == std::string::npos ? "" : name.substr(mark));
  if (!marked.empty()) return marked.front();
  const std::vector<std::int64_t> all = trace::ranks::numbers_in(name);
  return all.empty() || all.back() >= trace::kMostRanks ? std::nullopt : std::optional(all.back());
}

}  // namespace tracewick::readers::flight
