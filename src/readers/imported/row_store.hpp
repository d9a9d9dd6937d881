#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "trace/scratch_file.hpp"
#include "trace/slices.hpp"

namespace tracewick::readers::imported {

/// A slice in 32 bytes.
struct Row {
  trace::Nanos start;
  trace::Nanos end;
  std::uint64_t link;
  trace::DetailId detail;
  std::uint32_t name : 27;
  std::uint32_t flags : 5;
};
static_assert(sizeof(Row) == 32);

enum class RowOrder : std::uint8_t {
  kParentsFirst,  ///< By `comes_before`; of two equal rows, the one added first encloses the other.
  kChildrenFirst,  ///< Likewise, but the one added last does.
  kStartOnly,      ///< By start, and then as added. `end` is free for other uses.
};

using RawTrackId = std::uint32_t;

/// All stores of this process together keep this many bytes of sorted rows in memory.
inline constexpr std::size_t kRowMemoryBytes = std::size_t{256} << 20U;

/// Takes rows in any order and gives them back sorted. Rows are sorted in runs, and the runs that
/// exceed the memory budget go to an unlinked temporary file.
class RowStore {
 public:
  using Sink = std::function<void(std::span<const Row>)>;

  explicit RowStore(std::size_t memory_bytes = kRowMemoryBytes) : memory_bytes_(memory_bytes) {}
  RowStore(const RowStore&) = delete;
  RowStore& operator=(const RowStore&) = delete;
  RowStore(RowStore&&) = delete;
  RowStore& operator=(RowStore&&) = delete;
  ~RowStore();

  RawTrackId add_raw_track(RowOrder order);

  void add(RawTrackId id, const Row& row) {
    SortedRuns& raw_track = raw_tracks_[id];
    // `push_back` reads the bit fields first, which makes a fresh page fault twice.
    raw_track.unsorted.emplace_back() = row;
    if (++unsorted_rows_ == kMaxUnsortedRows) return seal();
    if (raw_track.unsorted.size() == kRunRows) seal(raw_track);
  }

  /// Makes the rows added so far visible to `scan`.
  void seal();

  /// Merges these raw tracks for all later scans of the same set. No row may be added afterwards.
  void join(std::span<const RawTrackId> raw_tracks);

  /// The rows of all these raw tracks, merged; among equal rows, earlier raw tracks come first.
  /// Safe to call from several threads at once.
  void scan(std::span<const RawTrackId> raw_tracks, const Sink& sink) const;

 private:
  static constexpr std::size_t kRunRows = std::size_t{1} << 15U;
  static constexpr std::size_t kMaxUnsortedRows = std::size_t{1} << 19U;

  struct Run {
    Row first{};
    std::size_t size = 0;
    mutable std::vector<Row> rows;  ///< Empty if the run was spilled to the file.
    std::uint64_t file_offset = 0;
  };
  struct SortedRuns {
    RowOrder order;
    std::vector<Row> unsorted;
    std::vector<Run> runs;
  };
  class RunReader;

  void seal(SortedRuns& raw_track);
  /// Among equal rows, the earlier reader's comes first.
  [[nodiscard]] std::vector<RunReader> readers_of(std::span<const RawTrackId> raw_tracks) const;
  void merge(std::span<const RawTrackId> raw_tracks, const Sink& sink,
             const std::function<void(const Run&)>& finished) const;
  Run make_run(std::vector<Row> rows);
  std::uint64_t spill(std::span<const Row> rows);

  std::size_t memory_bytes_;
  std::vector<SortedRuns> raw_tracks_;
  std::size_t unsorted_rows_ = 0;
  std::size_t held_bytes_ = 0;
  std::unique_ptr<trace::ScratchFile> file_;
  std::uint64_t file_bytes_ = 0;
};

}  // namespace tracewick::readers::imported
