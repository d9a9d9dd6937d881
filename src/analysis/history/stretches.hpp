#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "analysis/host_sweep.hpp"

namespace tracewick::analysis {

/// The history of one process, whatever its format. The figures come from the events that the trace
/// holds, and from the recorder's own sums for the rest.
struct Stretches {
  std::vector<trace::Stretch> rows;
  std::vector<trace::Name> names;
  /// The last rows are built from the process's steps from this position on. Empty if the rows are
  /// the recorder's.
  std::optional<std::size_t> first_listed_step;
  TRACEWICK_FIELDS(rows, names, first_listed_step)

  /// Sets only the rows' steps and times, which the sweep needs.
  static Stretches laid_out(const trace::Process& process);
  /// `gpu` may be null.
  void fill(const trace::Part& part, const trace::Process& process, const HostSweep& host,
            const trace::gpu::Activity* gpu);

  [[nodiscard]] std::span<const trace::Stretch> after_warm_up() const;
  /// The row that has this step, or null.
  [[nodiscard]] const trace::Stretch* row_of(std::int64_t step) const;
  /// Leaves each row only a few names.
  void drop_cheaper_names();
};

trace::SplitTimes split_of(const Shares& shares, trace::Nanos duration);
/// Whether the events tell where the time of the listed step at `position` went.
bool has_split(const trace::Steps& steps, std::size_t position, const HostSweep& host);
/// The result's `time` is 0 unless `has_split`.
trace::SplitTimes split_of_step(const trace::Steps& steps, std::size_t position,
                                const HostSweep& host);

}  // namespace tracewick::analysis
