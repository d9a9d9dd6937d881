#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "readers/imported/row_store.hpp"
#include "readers/memory/profiled.hpp"
#include "trace/part.hpp"
#include "trace/step_marks.hpp"

namespace tracewick::readers::imported {

inline constexpr trace::Interval kNoTime{trace::kAllTime.end, trace::kAllTime.start};

inline void widen(trace::Interval& interval, trace::Interval other) {
  interval = {std::min(interval.start, other.start), std::max(interval.end, other.end)};
}

/// The memory budget for the distinct sets of arguments in one file.
inline constexpr std::size_t kMostArgumentBytes = std::size_t{192} << 20U;
std::size_t bytes_of(const trace::Arguments& arguments);

struct RawTrackKey {
  std::int64_t pid = 0;
  std::int64_t tid = 0;
  /// A `kThread` raw track without calls becomes a stream if its pid turns out to be a device.
  trace::TrackKind kind = trace::TrackKind::kThread;
  RowOrder order = RowOrder::kParentsFirst;
  std::string title;  ///< Only for `TrackKind::kLoose`.

  friend auto operator<=>(const RawTrackKey&, const RawTrackKey&) = default;
};

/// The slices that a file puts under one pid and tid. One or more raw tracks make a track.
struct RawTrack {
  RawTrackKey key;
  trace::Interval time = kNoTime;
  std::uint64_t slices = 0;
  std::uint64_t calls = 0;  ///< Functions and operators, which only a host runs.
  std::uint64_t launches = 0;
  std::optional<std::int64_t> device;
  /// The first rank that a slice's arguments name, and how many slices name that rank.
  std::int64_t rank = 0;
  std::uint64_t rank_votes = 0;
  std::vector<trace::StepMark> step_marks;
  std::vector<memory::ProfiledChange> allocations;
};

/// What a file says about one pid, which may be a host process or a device.
struct PidNotes {
  std::string name;
  std::string host;
  std::optional<std::int64_t> rank;
  bool is_device = false;
  bool is_host = false;                ///< In a container, a process can have the pid of a GPU.
  std::optional<std::int64_t> fed_by;  ///< For a device: its host process's pid, if the file says.
  std::map<std::int64_t, std::string> thread_names;
};

/// A process that the file describes in full, so that nothing about it need be inferred.
struct StatedProcess {
  trace::Process process;
  /// The pid and tid of each track's events.
  std::vector<std::pair<std::int64_t, std::int64_t>> addresses;
};

/// A part while its file is being read: slices in any order, and facts as they come.
class Draft {
 public:
  explicit Draft(std::size_t row_memory_bytes)
      : rows(std::make_unique<RowStore>(row_memory_bytes)) {}

  RawTrackId raw_track(const RawTrackKey& key);
  trace::NameId intern(trace::Name name);

  void add(RawTrackId id, const trace::Slice& slice) {
    RawTrack& raw_track = raw_tracks[id];
    widen(raw_track.time, slice.interval());
    ++raw_track.slices;
    const NameKind kind = kinds_[slice.name];
    raw_track.calls += kind == NameKind::kCall ? 1 : 0;
    raw_track.launches += kind == NameKind::kApiCall && slice.link != 0 ? 1 : 0;
    if (kind == NameKind::kStep && !slice.has(trace::flag::kInstant)) mark_step(raw_track, slice);
    rows->add(id, {slice.start, slice.end, slice.link, slice.detail, slice.name, slice.flags});
  }

  std::unique_ptr<RowStore> rows;
  std::vector<RawTrack> raw_tracks;
  std::map<std::int64_t, PidNotes> pids;
  std::vector<StatedProcess> stated;
  trace::Names names;
  trace::Details details;
  trace::Losses losses;
  trace::Nanos base_time = 0;  ///< To be added to every time.
  /// Defaults for the processes that state none of their own.
  std::optional<std::int64_t> rank;
  std::string host;
  std::string gpu_name;
  std::vector<trace::Group> groups;

 private:
  enum class NameKind : std::uint8_t { kNone, kCall, kApiCall, kStep };

  void mark_step(RawTrack& raw_track, const trace::Slice& slice) const;

  std::map<RawTrackKey, RawTrackId> raw_track_ids_;
  std::vector<NameKind> kinds_;
};

/// Decides which raw tracks make which tracks of which processes.
std::unique_ptr<trace::Part> finish(Draft draft);

}  // namespace tracewick::readers::imported
