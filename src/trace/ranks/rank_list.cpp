#include "trace/ranks/rank_list.hpp"

#include <algorithm>
#include <charconv>
#include <memory>

namespace tracewick::trace::ranks {

std::string rank_list(std::vector<std::int64_t> ranks) {
  std::erase_if(ranks, [](std::int64_t rank) { return rank < 0 || rank >= kMostRanks; });
  std::ranges::sort(ranks);
  std::string text;
  for (auto at = ranks.begin(); at != ranks.end();) {
    const std::int64_t first = *at;
    std::int64_t last = first;
    for (; at != ranks.end() && *at <= last + 1; ++at) last = *at;
    if (!text.empty()) text += ',';
    text += std::to_string(first);
    if (last != first) text.append("-").append(std::to_string(last));
  }
  return text;
}

std::vector<std::int64_t> ranks_in(std::string_view list) {
  std::vector<std::int64_t> ranks;
  while (!list.empty()) {
    const std::string_view run = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), run.size() + 1));
    const std::vector<std::int64_t> ends = numbers_in(run);
    if (ends.empty()) continue;
    const std::int64_t first = std::max(ends.front(), ranks.empty() ? 0 : ranks.back() + 1);
    for (std::int64_t rank = first; rank <= std::min(ends.back(), kMostRanks); ++rank) {
      ranks.push_back(rank);
    }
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

std::vector<std::int64_t> strided_ranks(std::int64_t first, std::int64_t stride,
                                        std::int64_t count) {
  std::vector<std::int64_t> ranks;
  if (std::min({first, stride, count}) < 0 || std::max({first, stride, count}) > kMostRanks) {
    return ranks;
  }
  for (std::int64_t at = 0; at < count; ++at) ranks.push_back(first + (at * stride));
  return ranks;
}

}  // namespace tracewick::trace::ranks
