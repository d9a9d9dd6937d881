// Stands for the readers of other formats in the reduced build.

#include <filesystem>

#include "trace/error.hpp"
#include "trace/part.hpp"

namespace tracewick::readers {

bool looks_like_json_trace(const std::filesystem::path& /*file*/) { return false; }

trace::PartSource json_source(const std::filesystem::path& file) {
  throw trace::FileError(file, "this build reads only tracewick's own recordings",
                         "Use one that pip has installed");
}

}  // namespace tracewick::readers
