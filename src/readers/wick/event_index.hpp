#pragma once

// The first of two passes over the events. Slices are delivered in order of their start, with
// their end, so this pass notes the few ends that lie in a later segment than their start.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "readers/wick/process_file.hpp"

namespace tracewick::readers::wick {

using format::Ticks;

struct SegmentIndex {
  std::size_t chunk = 0;
  std::uint64_t sequence = 0;
  std::size_t first_unit = 0;
  std::size_t end_unit = 0;
  std::uint32_t ordinal = 0;
  bool kept = false;  ///< A snapshot kept it, so the segments after it may be gone.
  Ticks start = 0;
  Ticks end = 0;
  std::size_t entry_depth = 0;
  std::size_t exit_depth = 0;
  /// The end times of frames that were already open when the segment began, innermost first.
  std::vector<Ticks> inherited_ends;
  /// The known end times of frames that the segment began and left open, innermost first.
  std::vector<Ticks> later_ends;
  /// The position of the last segment that follows from this one without a gap.
  std::size_t last_connected = 0;

  [[nodiscard]] bool continues(const SegmentIndex& before) const {
    return ordinal == before.ordinal + 1 && entry_depth == before.exit_depth;
  }
};

struct ThreadIndex {
  std::uint32_t tid = 0;
  std::string name;
  std::uint32_t name_ordinal = 0;
  bool has_notes = false;
  std::uint32_t last_ordinal = 0;
  std::string last_frames;                     ///< The last segment's `ListedFrame`s.
  std::vector<SegmentIndex> segments;          ///< In order.
  std::vector<format::PastSlice> past_slices;  ///< In the order of `trace::comes_before`.
};

struct EventIndex {
  std::vector<ThreadIndex> threads;
  std::map<std::uint32_t, std::vector<std::uint32_t>> by_tid;  ///< Positions in `threads`.
  /// By token, for ranges that end in another segment than they begin in.
  std::unordered_map<std::uint64_t, Ticks> range_ends;
  /// Each distinct payload of an `Inputs` record. The ids are filled in once names are known.
  std::map<std::string, trace::DetailId, std::less<>> inputs;
  std::unordered_map<format::NameId, trace::DetailId> modules;  ///< Likewise.
  Ticks last_event = 0;
};

EventIndex index_events(const ProcessFile& file, trace::Losses& losses, trace::Progress& progress);

}  // namespace tracewick::readers::wick
