#pragma once

#include <cstdint>
#include <vector>

#include "trace/slices.hpp"

namespace tracewick::writers {

/// The inverse of `trace::link_of`.
constexpr std::int64_t correlation_of(std::uint64_t link) {
  return link == trace::link_of(0) ? 0 : static_cast<std::int64_t>(link);
}

/// The arrows that start or end at one slice. Their ids are consecutive, and unique in the file.
struct Arrows {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  bool arrive = false;
};

/// Pairs one process's launches with their device work. Each piece of work gets its own arrow,
/// since viewers chain the slices that share an arrow. Every arrow has both ends.
class Flows {
 public:
  /// `links` has one entry for each piece of device work.
  Flows(std::vector<std::uint64_t> links, std::uint64_t first_id);

  /// Ask for all launches before any of the work.
  Arrows from_launch(std::uint64_t link);
  Arrows to_work(std::uint64_t link);
  [[nodiscard]] std::uint64_t next_free_id() const { return first_id_ + links_.size(); }

 private:
  std::vector<std::uint64_t> links_;     // Sorted. An arrow's id follows from its position.
  std::vector<std::uint32_t> underway_;  // At a link's first position: its arrows yet to arrive.
  std::uint64_t first_id_;
};

}  // namespace tracewick::writers
