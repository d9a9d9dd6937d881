#pragma once

#include <string_view>

namespace tracewick::readers::flight {

/// The unpickler trusts a pickle's lengths and indexes, so that a damaged one could make it fill
/// gigabytes. This steps over the opcodes first. It returns false if the pickle is cut off, and
/// throws `BadInput` if it is damaged. A global ends it early, and is the unpickler's to refuse.
bool is_whole_pickle(std::string_view bytes);

}  // namespace tracewick::readers::flight
