#pragma once

// A probe is a sample of the loop's stack, taken from its events as the recorder's sampler takes
// one from the thread. Probes work on any trace and are far denser, but show neither lines nor why
// the thread did not run.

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
  /// Spreads `count` probes evenly over the steady steps. It takes none if the trace has samples of
  /// its own, unless nearly all of those steps have their events.
  Probes(const trace::Names& names, const trace::Process& process, std::size_t count);

  /// When the next probe is due.
  [[nodiscard]] trace::Nanos next() const {
    return next_ < times_.size() ? times_[next_] : trace::kAllTime.end;
  }
  /// Takes all probes due before `until`. `stack` has the names of the loop's slices, outermost
  /// first. `operator_time` is the duration of the outermost operator among them.
  void take(trace::Nanos until, std::span<const trace::NameId> stack, trace::Nanos operator_time,
            trace::Context at_least);

  struct Result {
    trace::Samples samples;              ///< Names are the part's ids; `samples.names` is empty.
    std::vector<double> operator_calls;  ///< Estimated, by site.
    std::vector<trace::Recurrence> presence;  ///< By site: the steps in which any probe hit it.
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
