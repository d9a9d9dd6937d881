#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "format/file.hpp"

namespace tracewick::format {

ProcessIdentity own_identity();

/// `ProcessIdentity::start_time` of the process that has this pid now, unless it has ended.
std::optional<std::uint64_t> start_time_of(std::uint32_t pid);

std::string host_in_file_names(const ProcessIdentity& identity);

}  // namespace tracewick::format
