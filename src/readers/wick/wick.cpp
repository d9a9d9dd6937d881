#include "readers/wick/wick.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "readers/wick/listing.hpp"
#include "readers/wick/present.hpp"
#include "readers/wick/process_file.hpp"
#include "trace/error.hpp"

namespace tracewick::readers::wick {
namespace {

namespace fs = std::filesystem;

/// Far beyond any real clock, and small enough that a damaged header cannot overflow a time.
constexpr std::int64_t kLatestClock = std::int64_t{1} << 62U;

}  // namespace

Listing listing_of(const fs::path& file) {
  std::optional<format::FileHeader> header;
  try {
    header = ProcessFile(file, format::kHeaderBytes).header();
  } catch (const trace::FileError&) {
    return {};
  }
  if (!header) return {};
  const format::ClockSample& start = header->first_samples[0];
  const format::ProcessIdentity& process = header->process;
  const std::int64_t rank = header->facts.rank;
  return {.usable = true,
          .ended = header->ended != 0,
          .realtime_start = std::clamp<std::int64_t>(start.realtime_ns, 0, kLatestClock),
          .monotonic_start = std::clamp<std::int64_t>(start.monotonic_ns, 0, kLatestClock),
          .host = trace::valid_utf8(process.host.view()),
          .boot = std::string(process.boot_id.view()),
          .pid_namespace = process.pid_namespace,
          .pid = process.pid,
          .parent_pid = process.parent_pid,
          .start_time = process.start_time,
          .program = std::string(header->facts.name.view()),
          .folder_made = header->folder_made_ns,
          .placement = {.rank = rank >= 0 ? std::optional(rank) : std::nullopt}};
}

std::uint64_t job_of(const fs::path& folder) {
  const fs::path marker = folder / format::kMarkerFile;
  std::error_code absent;
  std::string line;
  if (fs::is_regular_file(marker, absent)) std::getline(std::ifstream(marker), line);
  // Launch scripts often give every run the same --rdzv-id.
  const bool names_a_job = line.starts_with("tracewick trace of: ") &&
                           !line.starts_with("tracewick trace of: torchrun ");
  return names_a_job ? std::hash<std::string>{}(line) : 0;
}

void place(std::span<Listing* const> files) {
  std::map<std::string_view, trace::Nanos> offsets;
  std::map<std::tuple<std::string_view, std::uint64_t, std::uint32_t>, Listing*> latest;
  // The wall clock may have been set back between a parent's start and its child's.
  std::vector<Listing*> by_start(files.begin(), files.end());
  std::ranges::stable_sort(by_start, {}, &Listing::monotonic_start);
  for (Listing* const file : by_start) {
    if (!file->usable) continue;
    Placement& placement = file->placement;
    placement.offset =
        offsets.try_emplace(file->boot, file->realtime_start - file->monotonic_start).first->second;

    // Parents start before their children.
    const auto parent = latest.find({file->boot, file->pid_namespace, file->parent_pid});
    if (!placement.rank && parent != latest.end()) placement.rank = parent->second->placement.rank;

    Listing*& same_pid = latest[{file->boot, file->pid_namespace, file->pid}];
    if (same_pid != nullptr && same_pid->start_time == file->start_time) {
      same_pid->placement.replaced_by_exec = true;
    }
    same_pid = file;
  }
}

trace::PartSource source_for(const fs::path& file, std::uint64_t bytes, const Placement& placement,
                             Depth depth) {
  return {file, bytes, [file, placement, depth](unsigned /*threads*/, trace::Progress& progress) {
            return depth == Depth::kPresent ? open_present(file, placement)
                                            : open_part(file, placement, depth, progress);
          }};
}

void refuse(const fs::path& file) {
  std::ignore = ProcessFile(file).header();  // This throws if it finds a more specific cause.
  throw trace::FileError(
      file,
      "it has no header: its process had no room or was killed as it began, or the file is damaged",
      "Copy the trace again, or record a new one");
}

trace::Trace sources_for(std::span<const fs::path> files, Depth depth) {
  std::vector<Listing> listings;
  listings.reserve(files.size());
  std::vector<Listing*> ordered;
  ordered.reserve(files.size());
  for (const fs::path& file : files) ordered.push_back(&listings.emplace_back(listing_of(file)));
  if (!files.empty() && std::ranges::none_of(listings, &Listing::usable)) refuse(files.front());
  std::ranges::stable_sort(ordered, {}, &Listing::realtime_start);
  place(ordered);

  trace::Trace trace;
  for (const Listing* const listing : ordered) {
    const fs::path& file = files[listing - listings.data()];
    trace.push_back(source_for(file, ProcessFile(file).size(), listing->placement, depth));
  }
  return trace;
}

}  // namespace tracewick::readers::wick
