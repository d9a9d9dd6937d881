#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "format/history.hpp"

namespace tracewick::recorder {

void add(format::Split& sum, const format::Split& more);
void add(format::SplitCosts& sum, const format::SplitCosts& more);
void add(format::DeviceTimes& sum, const format::DeviceTimes& more);
void add(format::MemoryFigures& extremes, const format::MemoryFigures& more);
/// The last entry sums the groups that do not fit.
void add(std::span<format::GroupTime> sums, const format::GroupTime& more);
/// Updates a top-N list. `cost` replaces its name's entry, or else the cheapest entry, unless that
/// entry is larger by `key`.
void offer(std::span<format::NameCost> costliest, const format::NameCost& cost,
           float format::NameCost::* key);

/// The rows of the history, in the file. Even after a kill, a reader finds each moment in exactly
/// one row: a merged row becomes valid only once it is complete, and then hides the two that it
/// replaces. The caller locks.
class StretchRows {
 public:
  /// Fills the rest of a chunk, from `cursor`, with unused rows.
  void add_room(format::Chunk& chunk, format::Unit* cursor);
  [[nodiscard]] bool needs_room() const;

  /// Forgets all rows.
  void begin_edition(std::uint32_t edition);
  /// The row for the step, or second, at `position`. A new one begins at `start`.
  format::StretchFigures& row_for(std::int64_t position, format::Ticks start);
  /// In order.
  [[nodiscard]] std::span<format::StretchFigures* const> all() const { return rows_; }
  [[nodiscard]] std::int64_t stride() const { return stride_; }

 private:
  format::StretchFigures& publish(const format::StretchFigures& figures);
  void withdraw(format::StretchFigures& row);
  void merge_neighbours();

  std::vector<format::StretchFigures*> rows_;
  std::vector<format::StretchFigures*> unused_;
  std::uint32_t edition_ = 0;
  std::int64_t stride_ = 1;
};

}  // namespace tracewick::recorder
