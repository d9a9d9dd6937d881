#pragma once

#include <string_view>

namespace tracewick::recorder {

/// One line on standard error. It cannot raise SIGPIPE in the job or change `errno`.
void warn(std::string_view what, std::string_view cause) noexcept;

}  // namespace tracewick::recorder
