#pragma once

// Samples a loop's events as the recorder's sampler does its thread. That needs no recording of
// ours and is far denser, but shows neither lines nor why the thread did not run.

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::analysis {

class Probes {
 public:
  /// Spread evenly over the steady steps, if nearly all of those have their events or the trace has
  /// no samples of its own.
  Probes(const trace::Names& names, const trace::Process& process, std::size_t count);

  /// When the next is due.
  [[nodiscard]] trace::Nanos next() const {
    return next_ < times_.size() ? times_[next_] : trace::kAllTime.end;
  }
  /// Takes all before `until`. `stack` has the names of the loop's slices, outermost first.
  /// `operator_time` is that of the outermost operator among them.
  void take(trace::Nanos until, std::span<const trace::NameId> stack, trace::Nanos operator_time,
            trace::Context at_least);

  struct Result {
    trace::Samples samples;                   ///< Their names are the part's, and not listed.
    std::vector<double> operator_calls;       ///< Estimated, by site.
    std::vector<trace::Recurrence> presence;  ///< By site: the steps in which it was met at all.
  };
  /// `slow` are positions in the list of steps.
  [[nodiscard]] Result result(std::span<const std::size_t> slow, trace::Nanos usual_step) const;

 private:
  const trace::Names& names_;
  const trace::Steps& steps_;
  std::vector<trace::Nanos> times_;
  std::vector<std::size_t> steps_of_times_;
  std::vector<std::size_t> probed_steps_;
  trace::Nanos weight_ = 0;
  std::size_t next_ = 0;

  trace::StackSummary summary_;
  std::unordered_map<trace::NameId, trace::FrameFacts> facts_;
  std::map<std::vector<std::uint32_t>, std::size_t> positions_;
  Result found_;
  std::vector<std::size_t> sites_of_times_;
};

}  // namespace tracewick::analysis
