#include "readers/open.hpp"

#include <algorithm>
#include <iterator>
#include <system_error>
#include <vector>

#include "readers/wick/wick.hpp"
#include "trace/error.hpp"

namespace tracewick::readers {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_at(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) throw trace::FileError(path, error.message(), "Check the path");
  if (!fs::is_directory(status)) return {path};

  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    std::error_code vanished;
    if (entry.is_regular_file(vanished)) files.push_back(entry.path());
  }
  if (error) throw trace::FileError(path, error.message(), "Check its permissions");
  std::ranges::sort(files);
  return files;
}

}  // namespace

trace::Trace find_trace(std::span<const fs::path> paths) {
  std::vector<fs::path> recordings;
  for (const fs::path& path : paths) {
    const std::size_t before = recordings.size();
    std::ranges::copy_if(files_at(path), std::back_inserter(recordings), wick::is_recording);
    if (recordings.size() == before) {
      throw trace::FileError(path, "no trace found", "Give a folder that `tracewick run` wrote");
    }
  }
  // Our own files are taken together, because they share a clock and know each other's ranks.
  return wick::sources_for(recordings);
}

}  // namespace tracewick::readers
