#include "trace/ranks/rank_list.hpp"

#include <algorithm>
#include <charconv>
#include <memory>
#include <utility>

namespace tracewick::trace::ranks {

std::string rank_list(const std::vector<std::int64_t>& ranks) { return rank_list(Members(ranks)); }

std::string rank_list(const Members& members) {
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
  for (const Members::Run& run : members.runs()) {
    const std::int64_t width = run.stride == 1 ? run.count : 1;
    for (std::int64_t index = 0; index < run.count; index += width) {
      ranges.emplace_back(run.at(index), run.at(index + width - 1));
    }
  }
  std::ranges::sort(ranges);
  std::string text;
  for (auto at = ranges.begin(); at != ranges.end();) {
    auto [first, last] = *at;
    for (; at != ranges.end() && at->first <= last + 1; ++at) last = std::max(last, at->second);
    if (!text.empty()) text += ',';
    text += std::to_string(first);
    if (last != first) text.append("-").append(std::to_string(last));
  }
  return text;
}

Members ranks_in(std::string_view list) {
  Members ranks;
  for (std::int64_t next = 0; !list.empty();) {
    const std::string_view run = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), run.size() + 1));
    const std::vector<std::int64_t> ends = numbers_in(run);
    if (ends.empty() || ends.back() >= kMostRanks) continue;
    const std::int64_t first = std::max(ends.front(), next);
    ranks.add(first, 1, ends.back() + 1 - first);
    next = std::max(next, ends.back() + 1);
  }
  return ranks;
}

std::vector<std::int64_t> numbers_in(std::string_view text) {
  std::vector<std::int64_t> numbers;
  const char* const end = std::to_address(text.end());
  for (const char* at = std::to_address(text.begin()); at != end;) {
    if (*at >= '0' && *at <= '9') {
      at = std::from_chars(at, end, numbers.emplace_back()).ptr;
    } else {
      ++at;
    }
  }
  return numbers;
}

Members strided_ranks(std::int64_t first, std::int64_t stride, std::int64_t count) {
  Members ranks;
  if (stride >= 0) ranks.add(first, stride, count);
  return ranks;
}

}  // namespace tracewick::trace::ranks
