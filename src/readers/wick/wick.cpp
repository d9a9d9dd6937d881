#include "readers/wick/wick.hpp"

namespace tracewick::readers::wick {

bool is_recording(const std::filesystem::path& /*file*/) { return false; }

trace::Trace sources_for(std::span<const std::filesystem::path> /*files*/) { return {}; }

}  // namespace tracewick::readers::wick
