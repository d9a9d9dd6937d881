#include "readers/open.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "format/file.hpp"
#include "readers/catalog.hpp"
#include "readers/duplicates.hpp"
#include "readers/flight/file_names.hpp"
#include "readers/runs.hpp"
#include "trace/error.hpp"
#include "trace/parallel.hpp"
#include "trace/spellings.hpp"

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

/// The path with `#` for each number and no `.gz` or the like. It is equal for all ranks' files.
std::string pattern_of(const std::string& path) {
  std::string pattern;
  for (const char letter : unpacked_name(path).string()) {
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
    const bool is_broken_link = entry.is_symlink(vanished) && !entry.exists(vanished);
    if (entry.is_regular_file(vanished) || is_broken_link) entries.files.push_back(entry.path());
    if (entry.is_directory(vanished)) entries.folders.push_back(entry.path());
  }
  if (error) return std::nullopt;
  std::ranges::sort(entries.files, {}, natural_key);
  std::ranges::sort(entries.folders, {}, natural_key);
  return entries;
}

bool is_named_as_recording(const fs::path& file) {
  return unpacked_name(file).extension() == format::kFileSuffix;
}

std::optional<Kind> kind_in_folder(const fs::path& file, Content content, bool is_trace_folder) {
  if (content == Content::kRecording) return Kind::kRecording;
  if (can_be_imported(content)) return Kind::kImport;
  // A pickle that is named like a dump gets an error. Checkpoints and data sets are ignored.
  if (content == Content::kPickle) {
    const std::string name = unpacked_name(file).filename();
    return std::isdigit(static_cast<unsigned char>(name.back())) != 0 ? Kind::kImport
                                                                      : Kind::kDoubtful;
  }
  // The content was not recognised, so decide by the name.
  if (is_named_as_recording(file)) {
    if (content == Content::kArchive) return Kind::kImport;
    // A process killed in its first instant leaves a file with our name but no header yet.
    if (is_trace_folder) return Kind::kRecording;
  }
  const std::string name = trace::lower_case(file.filename().string());
  const bool is_named_as_import =
      trace::spellings::has_any(name, {".json", ".sqlite", "torch_trace"});
  std::error_code broken_link;
  if (is_named_as_import && content != Content::kOther && fs::exists(file, broken_link)) {
    return Kind::kImport;
  }
  if (is_named_as_import || content != Content::kOther) return Kind::kDoubtful;
  return std::nullopt;
}

/// Finds trace files. An unreadable file or folder is kept, so that opening it reports the cause.
class Finder {
 public:
  void add(const fs::path& path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    auto yield = Survey::Yield::kTrace;
    if (status.type() == fs::file_type::not_found) {
      yield = Survey::Yield::kNoSuchPath;
    } else if (!fs::is_directory(status)) {
      const Content content = fs::is_regular_file(status) ? content_of(path) : Content::kOther;
      keep(path, content == Content::kRecording ? Kind::kRecording : Kind::kGiven, content);
    } else if (const std::size_t known = found.files.size(); !search(path, 0)) {
      // An error about another profiler's format is more useful than "no trace found".
      const auto files = std::span(found.files).subspan(known);
      const auto unread = std::ranges::find(files, Content::kUnread, &FoundFile::content);
      if (unread != files.end()) unread->kind = Kind::kGiven;
      if (unread == files.end()) yield = Survey::Yield::kNoTrace;
    }
    found.yields.push_back(yield);
  }

  Survey found;

 private:
  /// Takes the folder's traces and the recordings beside them, or else its subfolders' traces.
  bool search(const fs::path& folder, int depth) {
    const std::optional<Entries> entries = entries_of(folder);
    if (!entries) {
      keep(folder, Kind::kGiven, Content::kUnreadable);
      return true;
    }
    std::vector<Content> contents(entries->files.size());
    std::ranges::transform(entries->files, contents.begin(), content_of);
    std::error_code absent;
    const bool is_trace_folder = std::ranges::count(contents, Content::kRecording) != 0 ||
                                 fs::exists(folder / format::kMarkerFile, absent);
    const bool has_dumps = std::ranges::count(contents, Content::kDump) != 0;
    const std::uint64_t job = wick::job_of(folder);
    bool has_any = false;
    for (std::size_t at = 0; at < contents.size(); ++at) {
      const fs::path& file = entries->files[at];
      std::optional<Kind> kind = kind_in_folder(file, contents[at], is_trace_folder);
      // A file named like the dumps gets an error, or its rank would be blamed for having none.
      if (!kind && has_dumps) kind = Kind::kDoubtful;
      if (kind) keep(file, *kind, contents[at], job);
      has_any = has_any || (kind && kind != Kind::kDoubtful);
    }
    if (has_any && is_trace_folder) return true;
    const bool has_own = has_any;
    for (const fs::path& subfolder : entries->folders) {
      if (has_own && !fs::exists(subfolder / format::kMarkerFile, absent)) continue;
      if (depth < kDeepestSubfolder && search(subfolder, depth + 1)) has_any = true;
    }
    return has_any;
  }

  void keep(const fs::path& file, Kind kind, Content content, std::uint64_t job = 0) {
    struct stat status{};
    if (::stat(file.c_str(), &status) == 0 && kind != Kind::kDoubtful) {
      const auto [seen, is_new] =
          seen_.try_emplace({status.st_dev, status.st_ino}, found.files.size());
      if (!is_new && kind == Kind::kGiven) found.files[seen->second].kind = kind;
      if (!is_new) return;
    }
    FoundFile& kept = found.files.emplace_back(FoundFile{
        .path = file.string(),
        .kind = kind,
        .content = content,
        .argument = static_cast<std::uint32_t>(found.yields.size()),
        .bytes = S_ISREG(status.st_mode) ? static_cast<std::uint64_t>(status.st_size) : 0});
    if (kind != Kind::kRecording) return;
    kept.listing = wick::listing_of(file);
    kept.listing.job = job;
  }

  std::map<std::pair<dev_t, ino_t>, std::size_t> seen_;  // Positions in `found.files`.
};

/// Reads the start of each import. Ranks show which files belong together. Without ranks the files'
/// times are compared, and for that small files are read to the end.
void add_origins(std::vector<FoundFile>& files) {
  const auto for_each_import = [&files](const auto& visit) {
    trace::parallel_for(files.size(), trace::available_threads(), [&](std::size_t index) {
      if (is_import(files[index].content)) visit(files[index]);
    });
  };
  // A dump cannot be read in part, so its rank comes from its name. That reveals repeated ranks.
  for (FoundFile& file : files) {
    if (file.content != Content::kDump) continue;
    if (const auto rank = flight::rank_in_name(fs::path(file.path).filename().string()))
      file.origin.processes = {{.pid = -1 - (&file - files.data()), .rank = rank}};
  }
  for_each_import([](FoundFile& file) {
    file.origin = origin_of(
        file.path, file.content == Content::kDatabase ? Sample::kDatabase : Sample::kFirstEvents);
    // An export's header gives the whole time.
    if (file.content == Content::kExport) file.origin.is_whole = true;
  });
  const auto lacks_rank = [](const FoundFile& file) {
    const auto has_rank = [](const Origin::Process& process) { return process.rank.has_value(); };
    return file.kind == Kind::kImport && is_import(file.content) &&
           std::ranges::none_of(file.origin.processes, has_rank);
  };
  if (std::ranges::none_of(files, lacks_rank)) return;
  for_each_import([](FoundFile& file) {
    if (file.origin.is_whole || file.content == Content::kDatabase || file.bytes > kSmallFileBytes)
      return;
    Origin fuller = origin_of(file.path, Sample::kAllOfASmallFile);
    fuller.digest = file.origin.digest;  // A larger copy's digest also covers only its start.
    if (!fuller.processes.empty()) file.origin = std::move(fuller);
  });
}

bool holds_only_empty_files(const fs::path& folder) {
  const std::optional<Entries> entries = entries_of(folder);
  std::error_code vanished;
  return entries && entries->folders.empty() && !entries->files.empty() &&
         std::ranges::all_of(entries->files,
                             [&](const fs::path& file) { return fs::is_empty(file, vanished); });
}

void require_traces(std::span<const fs::path> paths, const std::vector<Survey>& sites) {
  for (std::size_t at = 0; at < paths.size(); ++at) {
    auto best = Survey::Yield::kNoSuchPath;
    for (const Survey& site : sites) best = std::max(best, site.yields.at(at));
    if (best == Survey::Yield::kNoSuchPath) {
      throw trace::FileError(paths[at], "No such file or directory", "Check the path");
    }
    if (best == Survey::Yield::kNoTrace && holds_only_empty_files(paths[at])) {
      throw trace::FileError(paths[at], "no trace found: the files in this folder are all empty",
                             "Whatever wrote them was ended too soon, or its disk was full");
    }
    if (best == Survey::Yield::kNoTrace) {
      throw trace::FileError(paths[at], "no trace found in this folder",
                             "Give a folder that `tracewick run` or torch.profiler wrote to");
    }
  }
}

/// Merges the sites' files, in path order. Among copies of a recording, the longest are kept.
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

/// Drops the files that are not part of the trace. This needs the files of all sites together.
void drop_bystanders(std::vector<FoundFile>& files) {
  std::set<fs::path> recorded;
  for (const FoundFile& file : files) {
    if (file.kind == Kind::kRecording) recorded.insert(fs::path(file.path).parent_path());
  }
  std::set<std::string> patterns;
  std::set<std::string> dump_patterns;
  std::set<fs::path> names;
  for (FoundFile& file : files) {
    const bool is_foreign = is_import(file.content) && file.content != Content::kExport;
    if (file.kind == Kind::kImport && !is_foreign && !is_named_as_recording(file.path) &&
        recorded.contains(fs::path(file.path).parent_path())) {
      file.kind = Kind::kDoubtful;
    }
    if (file.kind == Kind::kImport) patterns.insert(pattern_of(file.path));
    if (file.content == Content::kDump) dump_patterns.insert(pattern_of(file.path));
    if (file.kind != Kind::kDoubtful) names.insert(unpacked_name(file.path));
    // Another rank's report that was never exported must get an error, and not go unnoticed.
    if (file.content == Content::kDatabase) {
      const fs::path report = unpacked_name(file.path).replace_extension(".nsys-rep");
      patterns.insert(pattern_of(report));
      names.insert(report);
    }
  }
  // Another node's folder may have been left in its archive.
  for (const fs::path& folder : recorded) {
    patterns.insert(pattern_of(folder));
    names.insert(folder);
  }
  std::erase_if(files, [&](const FoundFile& file) {
    // An empty dump means that its rank could not write one, just as a missing dump does.
    if (file.bytes == 0 && dump_patterns.contains(pattern_of(file.path))) return true;
    return file.kind == Kind::kDoubtful &&
           (names.contains(unpacked_name(file.path)) || !patterns.contains(pattern_of(file.path)));
  });
}

}  // namespace

trace::PartSource FoundFile::source(wick::Depth depth) const {
  trace::PartSource source = kind == Kind::kRecording
                                 ? wick::source_for(path, bytes, listing.placement, depth)
                                 : import_source(path, bytes, first_rank);
  source.open = [open = source.open, count = duplicates](unsigned threads, auto& progress) {
    std::unique_ptr<trace::Part> part = open(threads, progress);
    part->losses.add("duplicate_files", count);
    return part;
  };
  return source;
}

Survey survey(std::span<const fs::path> paths) {
  Finder finder;
  for (const fs::path& path : paths) finder.add(path);
  return std::move(finder.found);
}

void add_fingerprints(Survey& survey) {
  constexpr std::uint64_t kSampleBytes = 16 << 10U;
  add_origins(survey.files);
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
  for (FoundFile& file : files) {
    const wick::Listing& header = file.listing;
    if (header.usable) file.origin.processes = {{header.pid, header.placement.rank, header.host}};
  }
  drop_duplicates(files);
  for (std::uint32_t at = 0; at < paths.size(); ++at) {
    require_one_run(paths[at], std::ranges::equal_range(files, at, {}, &FoundFile::argument));
  }
  number_databases(files);
  for (FoundFile& file : files) file.origin = {};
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
  Survey here = survey(paths);
  if (here.files.size() > 1) add_origins(here.files);
  const std::vector<FoundFile> files = arrange(paths, {std::move(here)});
  const auto is_unusable = [](const FoundFile& file) {
    return file.kind == Kind::kRecording && !file.listing.usable;
  };
  if (!files.empty() && std::ranges::all_of(files, is_unusable)) wick::refuse(files.front().path);
  trace::Trace sources;
  for (const FoundFile& file : files) sources.push_back(file.source(depth));
  return sources;
}

}  // namespace tracewick::readers
