#include "readers/wick/wick.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "readers/wick/present.hpp"
#include "readers/wick/process_file.hpp"
#include "readers/wick/recorded_part.hpp"
#include "trace/error.hpp"

namespace tracewick::readers::wick {
namespace {

namespace fs = std::filesystem;

/// Far beyond any real clock, and small enough that a damaged header cannot overflow a time.
constexpr std::int64_t kMostNanos = std::int64_t{1} << 62U;

struct Listed {
  fs::path path;
  std::size_t bytes = 0;
  bool usable = false;
  format::ClockSample start{};
  format::ProcessIdentity process{};
  Placement placement;
};

Listed list(const fs::path& path) {
  const ProcessFile file(path);
  Listed listed{path, file.size()};
  if (const auto header = file.header()) {
    listed.usable = true;
    listed.start = header->first_samples[0];
    listed.start.realtime_ns = std::clamp<std::int64_t>(listed.start.realtime_ns, 0, kMostNanos);
    listed.start.monotonic_ns = std::clamp<std::int64_t>(listed.start.monotonic_ns, 0, kMostNanos);
    listed.process = header->process;
    if (header->facts.rank >= 0) listed.placement.rank = header->facts.rank;
  }
  return listed;
}

/// `files` are in the order of their start, so parents come before their children.
void place(std::vector<Listed>& files) {
  std::map<std::string_view, trace::Nanos> offsets;
  std::map<std::tuple<std::string_view, std::uint64_t, std::uint32_t>, Listed*> latest;
  for (Listed& file : files) {
    if (!file.usable) continue;
    const format::ProcessIdentity& process = file.process;
    const std::string_view boot = process.boot_id.view();
    file.placement.offset =
        offsets.try_emplace(boot, file.start.realtime_ns - file.start.monotonic_ns).first->second;

    const auto parent = latest.find({boot, process.pid_namespace, process.parent_pid});
    if (!file.placement.rank && parent != latest.end())
      file.placement.rank = parent->second->placement.rank;

    Listed*& same_pid = latest[{boot, process.pid_namespace, process.pid}];
    if (same_pid != nullptr && same_pid->process.start_time == process.start_time) {
      same_pid->placement.replaced_by_exec = true;
    }
    same_pid = &file;
  }
}

}  // namespace

bool is_recording(const fs::path& file) {
  // A process killed in its first instant leaves a file with our name but no header yet.
  if (file.extension() == format::kFileSuffix &&
      fs::exists(file.parent_path() / format::kMarkerFile)) {
    return true;
  }
  try {
    return ProcessFile(file).has_magic();
  } catch (const trace::FileError&) {
    return false;
  }
}

trace::Trace sources_for(std::span<const fs::path> files, Depth depth) {
  std::vector<Listed> listed;
  listed.reserve(files.size());
  for (const fs::path& path : files) listed.push_back(list(path));
  if (!listed.empty() && std::ranges::none_of(listed, &Listed::usable)) {
    throw trace::FileError(listed.front().path, "its header is cut off or damaged",
                           "Copy the trace again, or record a new one");
  }
  std::ranges::stable_sort(listed, {}, [](const Listed& file) { return file.start.realtime_ns; });
  place(listed);

  trace::Trace trace;
  for (const Listed& file : listed) {
    const auto open = [path = file.path, placement = file.placement, depth](
                          unsigned /*threads*/, trace::Progress& progress) {
      return depth == Depth::kPresent ? open_present(path, placement)
                                      : open_part(path, placement, depth, progress);
    };
    trace.push_back({file.path, file.bytes, open});
  }
  return trace;
}

}  // namespace tracewick::readers::wick
