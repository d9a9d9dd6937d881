#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trace/members.hpp"

namespace tracewick::trace::ranks {

/// Formats ranks as `--ranks` takes them: `0-3,7`. That is short for any usual group, however
/// large.
std::string rank_list(const std::vector<std::int64_t>& ranks);
std::string rank_list(const Members& members);
/// Parses such a list. The ranks come in rising order.
Members ranks_in(std::string_view list);

/// Every run of digits in `text`, as a number.
std::vector<std::int64_t> numbers_in(std::string_view text);
/// `count` ranks, or none if they are not plausible.
Members strided_ranks(std::int64_t first, std::int64_t stride, std::int64_t count);

}  // namespace tracewick::trace::ranks
