#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "trace/details.hpp"
#include "trace/names.hpp"
#include "trace/time.hpp"

namespace tracewick::trace {

namespace flag {
/// Had not ended when the record stops; `end` is the last moment known.
inline constexpr std::uint8_t kOpen = 1U << 0U;
/// Began before the record does; `start` is the first moment known.
inline constexpr std::uint8_t kClipped = 1U << 1U;
/// A call that the parent made, and that a forked child found on its stack.
inline constexpr std::uint8_t kInherited = 1U << 2U;
/// A moment, as opposed to a slice that happened to take no time.
inline constexpr std::uint8_t kInstant = 1U << 3U;
/// The slice adds time but does not count as a call. Either it runs on into overwritten events and
/// is counted where it ends, or it resumes a greenlet's call.
inline constexpr std::uint8_t kContinued = 1U << 4U;
}  // namespace flag

/// An operator's link is autograd's sequence number, if it has one.
inline constexpr unsigned kSequenceBits = 48;
inline constexpr std::uint64_t kSequenceMark = 0x4000;
constexpr std::uint64_t link_of_sequence(std::uint64_t number) {
  return (kSequenceMark << kSequenceBits) | (number & ((std::uint64_t{1} << kSequenceBits) - 1));
}
constexpr bool is_sequence(std::uint64_t link) { return link >> kSequenceBits == kSequenceMark; }

/// One row of a batch. `end` is never before `start`.
struct Slice {
  Nanos start = 0;
  Nanos end = 0;
  NameId name = 0;
  DetailId detail = kNoDetail;
  /// Shared by a launch and the device work it caused, within one process; 0 is none.
  /// A counter sample keeps the bits of its value here.
  std::uint64_t link = 0;
  std::uint8_t flags = 0;

  [[nodiscard]] Interval interval() const { return {start, end}; }
  [[nodiscard]] bool has(std::uint8_t wanted) const { return (flags & wanted) != 0; }
  [[nodiscard]] double counter_value() const { return std::bit_cast<double>(link); }
  [[nodiscard]] std::optional<std::int64_t> sequence() const {
    if (!is_sequence(link) || has(flag::kInstant)) return std::nullopt;
    return static_cast<std::int64_t>(link - link_of_sequence(0));
  }
  friend bool operator==(const Slice&, const Slice&) = default;
};

/// The link for a profiler's correlation id. It is the id itself, except for id 0, which is valid
/// but would mean "no link".
constexpr std::uint64_t link_of(std::int64_t correlation) {
  constexpr std::uint64_t kLargestExactDouble = (std::uint64_t{1} << 53U) - 1;
  return correlation == 0 ? kLargestExactDouble : static_cast<std::uint64_t>(correlation);
}

/// The order of slices on a track: by start, and the enclosing one first.
inline bool comes_before(const Slice& left, const Slice& right) {
  return left.start != right.start ? left.start < right.start : left.end > right.end;
}

/// Consecutive slices of one track, as columns.
struct SliceBatch {
  /// Readers aim for this many rows, so that a batch stays in the cache.
  static constexpr std::size_t kUsualRows = 4096;

  std::vector<Nanos> starts;
  std::vector<Nanos> ends;
  std::vector<NameId> names;
  std::vector<DetailId> details;
  std::vector<std::uint64_t> links;
  std::vector<std::uint8_t> flags;

  [[nodiscard]] std::size_t size() const { return starts.size(); }
  Slice operator[](std::size_t row) const {
    return {starts[row], ends[row], names[row], details[row], links[row], flags[row]};
  }
  void set(std::size_t row, const Slice& slice) {
    starts[row] = slice.start;
    ends[row] = slice.end;
    names[row] = slice.name;
    details[row] = slice.detail;
    links[row] = slice.link;
    flags[row] = slice.flags;
  }
  void resize(std::size_t rows) {
    starts.resize(rows);
    ends.resize(rows);
    names.resize(rows);
    details.resize(rows);
    links.resize(rows);
    flags.resize(rows);
  }
};

using BatchSink = std::function<void(const SliceBatch&)>;

/// Gathers rows into batches for a sink. Call `flush` after the last row.
class Batcher {
 public:
  explicit Batcher(const BatchSink& sink) : sink_(sink) {}

  void add(const Slice& slice) {
    if (rows_ == batch_.size()) make_room();
    batch_.set(rows_++, slice);
  }
  void flush() {
    if (rows_ == 0) return;
    batch_.resize(rows_);
    sink_(batch_);
    rows_ = 0;
  }

 private:
  // Growing by steps keeps thousands of tiny tracks cheap.
  void make_room() {
    if (rows_ >= SliceBatch::kUsualRows) return flush();
    batch_.resize(rows_ == 0 ? 16 : rows_ * 4);
  }

  const BatchSink& sink_;
  SliceBatch batch_;
  std::size_t rows_ = 0;
};

}  // namespace tracewick::trace
