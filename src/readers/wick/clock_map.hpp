#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "format/file.hpp"
#include "trace/time.hpp"

namespace tracewick::readers::wick {

/// The largest valid tick count. It allows decades of the fastest counter, and sums cannot wrap.
inline constexpr format::Ticks kLatestTicks = format::Ticks{1} << 62U;

/// Turns ticks into nanoseconds along straight lines between clock samples. It never runs
/// backwards, so whatever nested in ticks nests in nanoseconds.
class ClockMap {
 public:
  /// A stretch between two samples.
  struct Line {
    format::Ticks from = 0;
    format::Ticks length = 0;
    trace::Nanos start = 0;
    std::uint64_t slope = 0;  ///< Nanoseconds a tick, in units of 2^-`kSlopeBits`, rounded down.

    [[nodiscard]] trace::Nanos at(format::Ticks ticks) const {
      __extension__ using Wide = unsigned __int128;
      return start + static_cast<trace::Nanos>((Wide{ticks - from} * slope) >> kSlopeBits);
    }
  };

  /// Remembers the last line, since a scan stays on one for many events.
  class Cursor {
   public:
    explicit Cursor(const ClockMap& map) : map_(map) {}
    trace::Nanos operator()(format::Ticks ticks) {
      if (ticks - line_.from >= line_.length) [[unlikely]] {
        ticks = map_.clamp(ticks);
        line_ = map_.line_at(ticks);
      }
      return line_.at(ticks);
    }

   private:
    const ClockMap& map_;
    Line line_;
  };

  /// `offset` is added to the monotonic clock.
  ClockMap(std::vector<format::ClockSample> samples, trace::Nanos offset);

  trace::Nanos operator()(format::Ticks ticks) const { return Cursor(*this)(ticks); }
  [[nodiscard]] format::Ticks first_sample() const { return lines_.front().from; }
  [[nodiscard]] format::Ticks last_sample() const { return lines_.back().from; }

 private:
  static constexpr unsigned kSlopeBits = 48;

  [[nodiscard]] format::Ticks clamp(format::Ticks ticks) const;
  [[nodiscard]] Line line_at(format::Ticks ticks) const;

  std::vector<Line> lines_;
};

}  // namespace tracewick::readers::wick
