#include "readers/open.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <iterator>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "readers/json_trace.hpp"
#include "readers/wick/wick.hpp"
#include "trace/error.hpp"

namespace tracewick::readers {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestSubfolder = 4;

/// Sorts `rank2` before `rank10`.
std::string natural_key(const fs::path& path) {
  const std::string name = path.filename().string();
  std::string key;
  for (std::size_t at = 0; at < name.size();) {
    const std::size_t digits = std::min(name.find_first_not_of("0123456789", at), name.size()) - at;
    if (digits != 0) key.append("0").append(1, static_cast<char>(digits));
    key += name.substr(at, std::max<std::size_t>(1, digits));
    at += std::max<std::size_t>(1, digits);
  }
  return key;
}

struct Listing {
  std::vector<fs::path> files;
  std::vector<fs::path> folders;
};

Listing list(const fs::path& folder) {
  Listing listing;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    // Editors, rsync and macOS keep their copies under hidden names.
    if (entry.path().filename().string().starts_with('.')) continue;
    std::error_code vanished;
    if (entry.is_regular_file(vanished)) listing.files.push_back(entry.path());
    if (entry.is_directory(vanished)) listing.folders.push_back(entry.path());
  }
  if (error) throw trace::FileError(folder, error.message(), "Check its permissions");
  std::ranges::sort(listing.files, {}, natural_key);
  std::ranges::sort(listing.folders, {}, natural_key);
  return listing;
}

class Finder {
 public:
  void add(const fs::path& path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) throw trace::FileError(path, error.message(), "Check the path");
    if (!fs::is_directory(status)) {
      return keep(path, fs::is_regular_file(status) && wick::is_recording(path));
    }
    if (!search(path, 0)) {
      throw trace::FileError(path, "no trace found in this folder",
                             "Give a folder that `tracewick run` or torch.profiler wrote to");
    }
  }

  [[nodiscard]] trace::Trace sources(wick::Depth depth) const {
    // Our own files are taken together, because they share a clock and know each other's ranks.
    trace::Trace sources = wick::sources_for(recordings_, depth);
    std::ranges::transform(imports_, std::back_inserter(sources), json_source);
    return sources;
  }

 private:
  /// Takes the folder's recordings; or else its other traces; or else those of its subfolders.
  /// So an export saved beside its source does not count twice.
  bool search(const fs::path& folder, int depth) {
    const Listing listing = list(folder);
    bool found = false;
    for (const fs::path& file : listing.files) {
      if (!wick::is_recording(file)) continue;
      keep(file, true);
      found = true;
    }
    if (found) return true;

    std::set<fs::path> taken;
    for (const fs::path& file : listing.files) {
      const bool is_unpacked_too =
          file.extension() == ".gz" && taken.contains(fs::path(file).replace_extension());
      if (is_unpacked_too || !looks_like_json_trace(file)) continue;
      keep(file, false);
      taken.insert(file);
    }
    if (!taken.empty()) return true;

    for (const fs::path& subfolder : listing.folders) {
      if (depth < kDeepestSubfolder && search(subfolder, depth + 1)) found = true;
    }
    return found;
  }

  void keep(const fs::path& file, bool is_recording) {
    struct stat identity{};
    if (::stat(file.c_str(), &identity) == 0 &&
        !seen_.emplace(identity.st_dev, identity.st_ino).second) {
      return;
    }
    (is_recording ? recordings_ : imports_).push_back(file);
  }

  std::vector<fs::path> recordings_;
  std::vector<fs::path> imports_;
  std::set<std::pair<dev_t, ino_t>> seen_;
};

}  // namespace

trace::Trace find_trace(std::span<const fs::path> paths, wick::Depth depth) {
  Finder finder;
  for (const fs::path& path : paths) finder.add(path);
  return finder.sources(depth);
}

}  // namespace tracewick::readers
