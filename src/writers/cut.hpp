#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::writers {

/// An inclusive range of steps or ranks.
using Numbers = std::pair<std::int64_t, std::int64_t>;

/// What to keep of a trace. All the conditions given must hold.
struct Cut {
  std::optional<trace::Nanos> from;  ///< Both count from the start of the whole trace.
  std::optional<trace::Nanos> to;
  std::optional<Numbers> steps;
  std::vector<Numbers> ranks;

  [[nodiscard]] bool limits_time() const { return from || to || steps; }
};

/// A process and the stretch of it that is kept.
struct Excerpt {
  std::size_t part = 0;
  std::size_t participant = 0;  ///< Its position among all processes of the trace.
  trace::Process process;       ///< Its time is within the window, and so is each of its steps.
  trace::Interval window = trace::kAllTime;
  std::vector<trace::Step> drawn_steps;  ///< Includes steps clipped at the window's edges.

  /// Visits the track's slices in the window, clipped to it.
  template <typename Visit>
  void for_each_slice(const trace::Part& source, const trace::Track& track, Visit&& visit) const {
    source.for_each_slice(track, [&](trace::Slice slice) {
      if (slice.start < window.start || slice.end >= window.end) {
        if (!window.contains(slice.start) && slice.interval().shared_with(window) == 0) return;
        const trace::Interval whole = slice.interval();
        slice.start = std::max(slice.start, window.start);
        slice.end = std::min(slice.end, window.end);
        if (slice.interval() != whole) slice.flags |= trace::flag::kClipped;
      }
      visit(slice);
    });
  }
};

/// Narrows whole processes to the cut. If nothing is left, throws a `FileError` about `output`
/// that says what the trace has.
void apply(const Cut& cut, std::vector<Excerpt>& excerpts, const std::filesystem::path& output);

}  // namespace tracewick::writers
