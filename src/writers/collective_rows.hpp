#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trace/ranks/job.hpp"
#include "writers/own_rows.hpp"

namespace tracewick::writers {

/// Draws each process's collectives, with arrows that lead through the ranks in order of arrival.
/// An arrow must run forward in time, so it cannot point from the last rank to the others.
class CollectiveRows {
 public:
  CollectiveRows(const trace::ranks::Job& job, std::span<const Excerpt> excerpts);

  [[nodiscard]] OwnRow row_for(const Excerpt& excerpt) const;

 private:
  struct Links {
    std::uint64_t arriving = 0;
    std::uint64_t leaving = 0;
  };
  [[nodiscard]] Span span_of(trace::ranks::Ref ref) const;

  const trace::ranks::Job& job_;
  std::vector<std::vector<Links>> links_;  // By participant and call.
};

}  // namespace tracewick::writers
