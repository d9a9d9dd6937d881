// Stands for the readers of other formats in the reduced build.

#include "readers/formats.hpp"
#include "readers/origin.hpp"
#include "readers/wick/process_file.hpp"
#include "trace/error.hpp"

namespace tracewick::readers {
namespace {

[[noreturn]] void refuse_import(const std::filesystem::path& file) {
  throw trace::FileError(file, "this build reads only tracewick's own recordings, unpacked",
                         "Use one that pip has installed");
}

}  // namespace

Content content_of(const std::filesystem::path& file) {
  try {
    return wick::ProcessFile(file).header() ? Content::kRecording : Content::kOther;
  } catch (const trace::FileError&) {
    return Content::kUnreadable;
  }
}

trace::PartSource import_source(const std::filesystem::path& file, std::uint64_t /*bytes*/,
                                std::optional<std::int64_t> /*first_rank*/) {
  refuse_import(file);
}

Origin origin_of(const std::filesystem::path& file, Sample /*sample*/) { refuse_import(file); }

wick::SharedDescriptor wick::unpacked(const std::filesystem::path& file,
                                      std::size_t /*most_bytes*/) {
  refuse_import(file);
}

}  // namespace tracewick::readers
