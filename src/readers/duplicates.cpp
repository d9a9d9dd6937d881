#include "readers/duplicates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "trace/error.hpp"
#include "trace/text.hpp"

namespace tracewick::readers {
namespace {

namespace fs = std::filesystem;

/// How complete a file is, best first. A recording holds all that another tool saw of its process,
/// and an export holds no more than its source.
enum class Fullness : std::uint8_t { kRecording, kImport, kExport, kUnusable };

Fullness fullness_of(const FoundFile& file) {
  if (file.listing.usable) return Fullness::kRecording;
  if (file.content == Content::kExport) return Fullness::kExport;
  return can_be_imported(file.content) ? Fullness::kImport : Fullness::kUnusable;
}

/// Sort key for copies. It prefers a finished file, then an uncompressed one, then the longest.
auto preference_of(const FoundFile* file) {
  return std::tuple(fullness_of(*file), file->origin.processes.empty(), !file->listing.ended,
                    unpacked_name(file->path) != file->path, ~file->bytes);
}

/// A key that is equal for copies, even if one was made while the file grew. Empty if unknown.
std::string identity_of(const FoundFile& file) {
  const wick::Listing& header = file.listing;
  if (header.usable) {
    return fmt::format("{} {} {} {} {}", header.boot, header.pid_namespace, header.pid,
                       header.monotonic_start, header.realtime_start);
  }
  const Origin& origin = file.origin;
  if (origin.digest == 0) return "";
  // The rank may follow the events that the digest covers.
  const auto rank = origin.processes.empty() ? std::nullopt : origin.processes.front().rank;
  return fmt::format("{} {}", origin.digest, rank.value_or(-1));
}

/// Whether `file` adds nothing to `kept`. They share a process, and `kept` is at least as complete.
bool repeats(const FoundFile& file, const FoundFile& kept) {
  const bool is_beside = kept.argument == file.argument;
  if (is_beside && fullness_of(kept) != fullness_of(file)) return true;
  const bool overlaps = file.origin.time.shared_with(kept.origin.time) > 0;
  if (file.content == Content::kExport) return overlaps || kept.listing.usable;
  const bool is_repacked =
      file.path != kept.path && unpacked_name(file.path) == unpacked_name(kept.path);
  return is_beside && is_repacked && overlaps;
}

class KeptFiles {
 public:
  void add(FoundFile& file) {
    if (std::string identity = identity_of(file); !identity.empty()) {
      by_identity_.emplace(std::move(identity), &file);
    }
    by_name_.emplace(unpacked_name(file.path), &file);
    for (const Origin::Process& process : file.origin.processes) {
      by_pid_[process.pid].emplace_back(&process, &file);
    }
  }

  FoundFile* original_of(const FoundFile& file) {
    if (const auto copy = by_identity_.find(identity_of(file)); copy != by_identity_.end()) {
      return copy->second;
    }
    if (file.content == Content::kExport && !file.origin.processes.empty())
      return source_of_export(file);
    // The rest is weaker evidence, which does not overrule a user who named the file.
    if (file.kind == FoundFile::Kind::kGiven || file.listing.usable) return nullptr;
    const auto named = by_name_.find(unpacked_name(file.path));
    const bool has_only_name = file.origin.processes.empty() || file.content == Content::kDump;
    if (has_only_name && named != by_name_.end() && named->second->path != file.path) {
      return named->second;
    }
    for (const Origin::Process& process : file.origin.processes) {
      if (FoundFile* const kept = holder_of(process, file)) return kept;
    }
    return nullptr;
  }

 private:
  FoundFile* holder_of(const Origin::Process& process, const FoundFile& file) {
    for (const auto& [other, kept] : by_pid_[process.pid]) {
      if (process.may_be(*other) && repeats(file, *kept)) return kept;
    }
    return nullptr;
  }

  /// The kept file that an export was made from. Throws if the export repeats only some of its
  /// processes, since it can then be neither kept nor dropped.
  FoundFile* source_of_export(const FoundFile& file) {
    FoundFile* source = nullptr;
    bool has_others = false;
    for (const Origin::Process& process : file.origin.processes) {
      FoundFile* const holder = holder_of(process, file);
      if (holder != nullptr) source = holder;
      has_others = has_others || holder == nullptr;
    }
    // A recording's worker processes may have been pruned since the export.
    if (source != nullptr && has_others && !source->listing.usable) {
      throw trace::FileError(file.path,
                             "repeats some processes of " + source->path + " and has others",
                             "Give only one of the two");
    }
    return source;
  }

  std::map<std::string, FoundFile*> by_identity_;
  std::map<fs::path, FoundFile*> by_name_;
  std::map<std::int64_t, std::vector<std::pair<const Origin::Process*, FoundFile*>>> by_pid_;
};

}  // namespace

fs::path unpacked_name(fs::path path) {
  constexpr auto kEndings =
      std::to_array<std::string_view>({".gz", ".zst", ".zstd", ".xz", ".bz2", ".lz4", ".lzma",
                                       ".br", ".zip", ".7z", ".tar", ".tgz"});
  while (std::ranges::count(kEndings, trace::lower_case(path.extension().string())) != 0) {
    path.replace_extension();
  }
  return path;
}

void drop_duplicates(std::vector<FoundFile>& files) {
  std::vector<std::pair<decltype(preference_of(nullptr)), FoundFile*>> best_first;
  best_first.reserve(files.size());
  for (FoundFile& file : files) best_first.emplace_back(preference_of(&file), &file);
  std::ranges::sort(best_first);

  KeptFiles kept;
  std::set<const FoundFile*> dropped;
  for (const auto& [preference, file] : best_first) {
    FoundFile* const original = kept.original_of(*file);
    if (original == nullptr) {
      kept.add(*file);
      continue;
    }
    dropped.insert(file);
    // Dropping `x.json.gz` beside `x.json` surprises nobody, so it is not reported.
    if (unpacked_name(file->path) != unpacked_name(original->path)) ++original->duplicates;
  }
  std::vector<FoundFile> rest;
  for (FoundFile& file : files) {
    if (!dropped.contains(&file)) rest.push_back(std::move(file));
  }
  files = std::move(rest);
}

}  // namespace tracewick::readers
