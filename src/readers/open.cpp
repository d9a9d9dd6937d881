#include "readers/open.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "readers/catalog.hpp"
#include "readers/json_trace.hpp"
#include "trace/error.hpp"

namespace tracewick::readers {
namespace {

namespace fs = std::filesystem;
using Kind = FoundFile::Kind;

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

/// The path with one `#` for each number: the same for the files of all ranks.
std::string pattern_of(const std::string& path) {
  std::string pattern;
  for (const char letter : path) {
    const bool is_digit = letter >= '0' && letter <= '9';
    if (!is_digit || !pattern.ends_with('#')) pattern += is_digit ? '#' : letter;
  }
  return pattern;
}

struct Entries {
  std::vector<fs::path> files;
  std::vector<fs::path> folders;
};

std::optional<Entries> entries_of(const fs::path& folder) {
  Entries entries;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    // Editors, rsync and macOS keep their copies under hidden names.
    if (entry.path().filename().string().starts_with('.')) continue;
    std::error_code vanished;
    if (entry.is_regular_file(vanished)) entries.files.push_back(entry.path());
    if (entry.is_directory(vanished)) entries.folders.push_back(entry.path());
  }
  if (error) return std::nullopt;
  std::ranges::sort(entries.files, {}, natural_key);
  std::ranges::sort(entries.folders, {}, natural_key);
  return entries;
}

/// What cannot be looked into is kept as a file, so that opening it says what is wrong.
class Finder {
 public:
  void add(const fs::path& path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    auto yield = Survey::Yield::kTrace;
    if (status.type() == fs::file_type::not_found) {
      yield = Survey::Yield::kNoSuchPath;
    } else if (!fs::is_directory(status)) {
      const bool is_ours = fs::is_regular_file(status) && wick::is_recording(path);
      keep(path, is_ours ? Kind::kRecording : Kind::kGiven);
    } else if (!search(path, 0)) {
      yield = Survey::Yield::kNoTrace;
    }
    found.yields.push_back(yield);
  }

  Survey found;

 private:
  /// Takes the folder's recordings; or else its other traces; or else those of its subfolders.
  /// So an export saved beside its source does not count twice.
  bool search(const fs::path& folder, int depth) {
    const std::optional<Entries> entries = entries_of(folder);
    if (!entries) {
      keep(folder, Kind::kGiven);
      return true;
    }
    bool has_any = false;
    for (const fs::path& file : entries->files) {
      if (!wick::is_recording(file)) continue;
      keep(file, Kind::kRecording);
      has_any = true;
    }
    if (has_any || take_imports(entries->files)) return true;
    for (const fs::path& subfolder : entries->folders) {
      if (depth < kDeepestSubfolder && search(subfolder, depth + 1)) has_any = true;
    }
    return has_any;
  }

  bool take_imports(const std::vector<fs::path>& files) {
    std::set<fs::path> taken;
    for (const fs::path& file : files) {
      if (file.extension() == ".gz" && taken.contains(fs::path(file).replace_extension())) continue;
      if (looks_like_json_trace(file)) {
        keep(file, Kind::kImport);
        taken.insert(file);
      } else if (file.extension() == ".json" || file.stem().extension() == ".json") {
        keep(file, Kind::kDoubtful);
      }
    }
    return !taken.empty();
  }

  void keep(const fs::path& file, Kind kind) {
    struct stat status{};
    if (::stat(file.c_str(), &status) == 0 && kind != Kind::kDoubtful &&
        !seen_.emplace(status.st_dev, status.st_ino).second) {
      return;
    }
    found.files.push_back(
        {.path = file.string(),
         .kind = kind,
         .argument = static_cast<std::uint32_t>(found.yields.size()),
         .bytes = S_ISREG(status.st_mode) ? static_cast<std::uint64_t>(status.st_size) : 0,
         .listing = kind == Kind::kRecording ? wick::listing_of(file) : wick::Listing{}});
  }

  std::set<std::pair<dev_t, ino_t>> seen_;
};

void require_traces(std::span<const fs::path> paths, const std::vector<Survey>& sites) {
  for (std::size_t at = 0; at < paths.size(); ++at) {
    auto best = Survey::Yield::kNoSuchPath;
    for (const Survey& site : sites) best = std::max(best, site.yields.at(at));
    if (best == Survey::Yield::kNoSuchPath) {
      throw trace::FileError(paths[at], "No such file or directory", "Check the path");
    }
    if (best == Survey::Yield::kNoTrace) {
      throw trace::FileError(paths[at], "no trace found in this folder",
                             "Give a folder that `tracewick run` or torch.profiler wrote to");
    }
  }
}

/// In the order of their paths. Of a recording's copies, only the longest count.
std::vector<FoundFile> distinct_files(std::vector<Survey> sites) {
  using Key = std::tuple<std::uint32_t, std::vector<std::string>, std::string, std::uint64_t>;
  std::map<Key, FoundFile> by_key;
  for (std::uint32_t site = 0; site < sites.size(); ++site) {
    for (FoundFile& file : sites[site].files) {
      std::vector<std::string> order;
      for (const fs::path& piece : fs::path(file.path)) order.push_back(natural_key(piece));
      FoundFile& kept = by_key[{file.argument, std::move(order), file.path, file.fingerprint}];
      if (file.bytes < kept.bytes) continue;
      if (kept.sites.empty() || file.bytes > kept.bytes) kept = std::move(file);
      kept.sites.push_back(site);
    }
  }
  std::vector<FoundFile> files;
  files.reserve(by_key.size());
  for (auto& [key, file] : by_key) files.push_back(std::move(file));
  return files;
}

/// What only the files of all sites together can show.
void drop_bystanders(std::vector<FoundFile>& files) {
  std::set<fs::path> recorded;
  for (const FoundFile& file : files) {
    if (file.kind == Kind::kRecording) recorded.insert(fs::path(file.path).parent_path());
  }
  std::set<std::string> patterns;
  std::set<std::string> given;
  for (FoundFile& file : files) {
    if (file.kind == Kind::kGiven) given.insert(file.path);
    if (file.kind != Kind::kImport) continue;
    if (recorded.contains(fs::path(file.path).parent_path())) {
      file.kind = Kind::kDoubtful;
    } else {
      patterns.insert(pattern_of(file.path));
    }
  }
  std::erase_if(files, [&](const FoundFile& file) {
    return file.kind == Kind::kDoubtful &&
           (given.contains(file.path) || !patterns.contains(pattern_of(file.path)));
  });
}

}  // namespace

trace::PartSource FoundFile::source(wick::Depth depth) const {
  return kind == Kind::kRecording ? wick::source_for(path, bytes, listing.placement, depth)
                                  : json_source(path);
}

Survey survey(std::span<const fs::path> paths) {
  Finder finder;
  for (const fs::path& path : paths) finder.add(path);
  return std::move(finder.found);
}

void add_fingerprints(Survey& survey) {
  constexpr std::uint64_t kSampleBytes = 16 << 10U;
  for (FoundFile& file : survey.files) {
    // A recording may be growing, but the time of its start stays.
    file.fingerprint = file.listing.realtime_start;
    if (file.kind == Kind::kRecording || file.bytes == 0) continue;
    const std::uint64_t length = std::min(file.bytes, kSampleBytes);
    std::string ends(2 * length, 0);
    std::ifstream stream(file.path, std::ios::binary);
    stream.read(ends.data(), static_cast<std::streamsize>(length));
    stream.seekg(static_cast<std::streamoff>(file.bytes - length));
    stream.read(&ends[length], static_cast<std::streamsize>(length));
    file.fingerprint = std::hash<std::string>{}(ends) + file.bytes;
  }
}

std::vector<FoundFile> arrange(std::span<const fs::path> paths, std::vector<Survey> sites) {
  require_traces(paths, sites);
  std::vector<FoundFile> files = distinct_files(std::move(sites));
  drop_bystanders(files);
  // Our own files are taken together, because they share a clock and know each other's ranks.
  std::ranges::stable_sort(files, {}, [](const FoundFile& file) {
    return std::pair(file.kind != Kind::kRecording, file.listing.realtime_start);
  });
  std::vector<wick::Listing*> listings;
  listings.reserve(files.size());
  for (FoundFile& file : files) listings.push_back(&file.listing);
  wick::place(listings);
  return files;
}

trace::Trace find_trace(std::span<const fs::path> paths, wick::Depth depth) {
  const std::vector<FoundFile> files = arrange(paths, {survey(paths)});
  const auto is_unusable = [](const FoundFile& file) {
    return file.kind == Kind::kRecording && !file.listing.usable;
  };
  if (!files.empty() && std::ranges::all_of(files, is_unusable)) wick::refuse(files.front().path);
  trace::Trace sources;
  for (const FoundFile& file : files) sources.push_back(file.source(depth));
  return sources;
}

}  // namespace tracewick::readers
