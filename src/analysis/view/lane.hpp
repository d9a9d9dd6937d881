#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/view/row.hpp"
#include "trace/flat_rows.hpp"

namespace tracewick::analysis::view {

/// In the order in which a process's lanes are drawn.
enum class LaneKind : std::uint8_t {
  kSteps,
  kRequests,
  kEngineSteps,
  kPhases,
  kImports,
  kCompilations,
  kCollectives,
  kWaits,  ///< For other ranks. It is drawn over the lane before it.
  kStream,
  kThread,
  kLoose,
  kCounter,
};

constexpr std::string_view label_of(LaneKind kind) {
  constexpr auto kLabels = std::to_array<std::string_view>(
      {"steps", "requests", "engine_steps", "phases", "imports", "compilations", "collectives",
       "waits", "stream", "thread", "loose", "counter"});
  return kLabels[static_cast<std::size_t>(kind)];
}

struct Lane {
  LaneKind kind = LaneKind::kThread;
  std::string title;
  bool annotations = false;  ///< Holds the next lane's ranges, which need not nest with its calls.
  trace::Nanos complete_from = trace::kAllTime.start;
  std::optional<std::uint32_t> track;  ///< A position in `Process::tracks`.
  std::vector<Row> rows;
  std::uint64_t slices = 0;
  trace::Interval time{trace::kAllTime.end, trace::kAllTime.start};  ///< Covers every slice.
  trace::ranks::Correction correction;
};

/// Arranges slices, given in the order of `trace::comes_before`, in rows. No time is changed.
class LaneWriter {
 public:
  LaneWriter(Lane lane, ByteStore& store) : lane_(std::move(lane)), store_(store) {}

  LaneWriter(const LaneWriter&) = delete;
  LaneWriter& operator=(const LaneWriter&) = delete;
  LaneWriter(LaneWriter&&) = delete;
  LaneWriter& operator=(LaneWriter&&) = delete;
  ~LaneWriter() = default;

  /// Places the slice in the first free row below the slice that encloses it.
  [[gnu::always_inline]] void add_nested(const trace::Slice& slice) {
    while (!stack_.empty() && (stack_.back().end <= slice.start || stack_.back().end < slice.end)) {
      stack_.pop_back();
    }
    std::size_t row = stack_.empty() ? 0 : stack_.back().row + 1;
    while (row < filling_.size() && filling_[row].end > slice.start) ++row;
    stack_.emplace_back() = {slice.end, row};
    append(row, slice);
  }

  /// Places the slice in the first free row. Do not mix this with `add_nested` in one lane.
  void add_flat(trace::Slice slice) { append(flat_.place(slice.interval()), slice); }

  /// Adds the lane to `lanes`, unless it is empty.
  void finish_into(std::vector<Lane>& lanes) {
    for (std::size_t row = 0; row < filling_.size(); ++row) {
      seal(row);
      Row& blocks = lane_.rows[row];
      blocks.shrink_to_fit();
      lane_.time = {std::min(lane_.time.start, blocks.front().time.start),
                    std::max(lane_.time.end, blocks.back().time.end)};
    }
    if (!filling_.empty()) lanes.push_back(std::move(lane_));
  }

 private:
  struct Filling {
    trace::Nanos end = 0;
    trace::Slice* next = nullptr;  ///< These two point into `slices`.
    trace::Slice* limit = nullptr;
    std::vector<trace::Slice> slices;
  };
  struct Running {
    trace::Nanos end;
    std::size_t row;
  };

  // Copies field by field, inline, since a copy through the stack causes a store-forwarding stall.
  [[gnu::always_inline]] void append(std::size_t row, const trace::Slice& slice) {
    if (row == filling_.size() || filling_[row].next == filling_[row].limit) [[unlikely]] {
      make_room(row);
    }
    Filling& filling = filling_[row];
    filling.end = slice.end;
    *filling.next++ = {slice.start, slice.end, slice.name, slice.detail, slice.link, slice.flags};
  }

  /// Growing by steps keeps the many rows of a deep recursion cheap.
  [[gnu::noinline]] void make_room(std::size_t row) {
    if (row == filling_.size()) {
      filling_.emplace_back();
      lane_.rows.emplace_back();
    }
    Filling& filling = filling_[row];
    const std::size_t held = filling.slices.size();
    if (held == Block::kSlices) return seal(row);
    filling.slices.resize(held == 0 ? Block::kSlices / 64 : held * 4);
    filling.next = filling.slices.data() + held;
    filling.limit = filling.slices.data() + filling.slices.size();
  }

  void seal(std::size_t row) {
    Filling& filling = filling_[row];
    lane_.rows[row].push_back(Block::pack({filling.slices.data(), filling.next}, store_));
    lane_.slices += lane_.rows[row].back().count;
    filling.next = filling.slices.data();
  }

  Lane lane_;
  ByteStore& store_;
  std::vector<Filling> filling_;
  std::vector<Running> stack_;
  trace::FlatRows flat_;
};

}  // namespace tracewick::analysis::view
