#pragma once

#include <string_view>

namespace tracewick::readers::flight {

/// The unpickler trusts a pickle's lengths and indexes, so a damaged pickle could make it allocate
/// gigabytes. This checks the opcodes first. It returns false if the pickle is cut off, and throws
/// `BadInput` if it is damaged. The check stops at a global, which the unpickler will refuse.
bool is_whole_pickle(std::string_view bytes);

}  // namespace tracewick::readers::flight
