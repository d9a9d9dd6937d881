#pragma once

#include <string>
#include <string_view>

namespace tracewick::trace {

/// Spells each byte that is not UTF-8 as `\xNN`, so that different names stay different.
std::string valid_utf8(std::string_view bytes);

/// Of ASCII letters only.
std::string lower_case(std::string_view text);

}  // namespace tracewick::trace
