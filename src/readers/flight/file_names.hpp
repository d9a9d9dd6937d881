#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tracewick::readers::flight {

/// torch ends a dump's name with its rank.
std::optional<std::int64_t> rank_in_name(std::string_view file_name);

}  // namespace tracewick::readers::flight
