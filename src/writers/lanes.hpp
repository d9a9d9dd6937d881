#pragma once

// Viewers drop a slice that partly overlaps another, and draw a slice that lies within another as
// its child. Lanes are extra rows that avoid both problems. Lane 0 is the track's own row.

#include <array>
#include <cstdint>
#include <vector>

#include "trace/flat_rows.hpp"
#include "trace/names.hpp"
#include "trace/slices.hpp"

namespace tracewick::writers {

/// For slices that are never each other's children: each takes the lowest lane that is free.
class FlatLanes {
 public:
  std::size_t place(const trace::Slice& slice);

 private:
  trace::FlatRows rows_;
};

/// Lanes for a thread. Where two slices partly overlap, a Python call moves aside for an operator,
/// and both move for an annotation, so that an annotation stays around the operators it covers.
/// Between slices of equal priority, the later one moves.
///
/// The slice that moves may have begun first, so `foresee` all slices, then `place` them.
class ThreadLanes {
 public:
  void foresee(const trace::Slice& slice, trace::Category category);
  std::size_t place(const trace::Slice& slice);

 private:
  struct Running {
    trace::Nanos end;
    std::uint64_t position;
    int standing;
  };

  void give_way(const Running& slice);

  std::vector<Running> running_;
  std::vector<bool> gives_way_;
  std::uint64_t foreseen_ = 0;
  std::uint64_t placed_ = 0;
  std::array<std::vector<trace::Nanos>, 2> nesting_;  // The ends of what runs in lanes 0 and 1.
  FlatLanes further_;
};

}  // namespace tracewick::writers
