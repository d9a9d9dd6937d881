#pragma once

#include <cstdint>

#include "readers/chrome/arguments.hpp"
#include "readers/imported/draft.hpp"

namespace tracewick::readers::chrome {

/// Events that must be read together in time order: begins and ends, and changes of an amount.
/// Files are not sorted by time, so these wait in a separate raw track until all is read.
class Spans {
 public:
  explicit Spans(imported::Draft& draft);

  /// An end closes a begin with the same `scope`. `slice.end` is not used.
  void begin(imported::RawTrackId raw_track, json::Hash scope, const trace::Slice& slice);
  void end(imported::RawTrackId raw_track, json::Hash scope, const trace::Slice& slice);
  /// Adds `amount` to the counter `name`, and records the running total as a sample.
  void change(imported::RawTrackId raw_track, trace::Nanos time, trace::NameId name,
              std::int64_t amount);

  /// Adds the slices to the draft.
  void finish(ArgumentCache& arguments);

 private:
  enum class Kind : std::uint8_t { kBegin, kEnd, kLink, kChange };

  void add(Kind kind, imported::RawTrackId raw_track, std::uint64_t value,
           const trace::Slice& slice);

  imported::Draft& draft_;
  imported::RowStore marks_;
  imported::RawTrackId marks_raw_track_;
};

}  // namespace tracewick::readers::chrome
