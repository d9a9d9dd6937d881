#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/diff/noise.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis {

/// Steps are pooled into at most this many batches of neighbours, and a batch is one sample. That
/// bounds memory, and lets a slow drift count as noise however many steps there are.
inline constexpr std::size_t kMostBatches = 20;

std::vector<std::span<const trace::Step>> batches_of(std::span<const trace::Step> steps);

/// What something took in a step, or in a whole run.
struct Cost {
  double time = 0;
  double calls = 0;
  Typical typical;

  Cost& operator+=(const Cost& other) {
    time += other.time;
    calls += other.calls;
    typical += other.typical;
    return *this;
  }
  Cost operator/(double count) const { return {time / count, calls / count, typical / count}; }
};

struct NameCost {
  trace::NameId name = 0;
  bool background = false;  ///< On a thread or in a process that does not run the loop.
  Cost in_all;
  Cost per_step;
};

struct ProcessCosts {
  std::vector<NameCost> names;
  std::size_t batches = 0;  ///< 0 if the events of no step are held.
};

/// Self time on the host and time on the device, for each name that has any. Device work belongs
/// to the step of its launch. `steps` may be those of another process.
ProcessCosts costs_by_name(const trace::Part& part, const trace::Process& process,
                           std::span<const trace::Step> steps);

}  // namespace tracewick::analysis
