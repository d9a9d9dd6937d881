#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tracewick::trace::ranks {

/// No job has more. It keeps a damaged file from asking for a huge list.
inline constexpr std::int64_t kMostRanks = 1 << 20;

/// `0-3,7`, as `--ranks` takes it: short for any usual group, however large.
std::string rank_list(std::vector<std::int64_t> ranks);
/// The inverse, in rising order.
std::vector<std::int64_t> ranks_in(std::string_view list);

/// Every run of digits in `text`, as a number.
std::vector<std::int64_t> numbers_in(std::string_view text);
/// `count` ranks, or none if they are not plausible.
std::vector<std::int64_t> strided_ranks(std::int64_t first, std::int64_t stride,
                                        std::int64_t count);

}  // namespace tracewick::trace::ranks
