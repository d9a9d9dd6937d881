#pragma once

#include <string>
#include <vector>

#include "analysis/history/stretches.hpp"
#include "analysis/table_types.hpp"

namespace tracewick::analysis {

/// A lasting change in the time of the loop's steps, from `step` on. Times are per step, without
/// idle time.
struct ChangeRow {
  Owner owner;
  std::string kind;  ///< `jump` or `drift`.
  std::int64_t step = 0;
  Moment start_ns;
  std::int64_t steps = 0;  ///< Until the next change, or the end.
  Nanos duration_ns = 0;
  std::int64_t before_step = 0;  ///< The first step of the period in which a step took `before_ns`.
  Nanos before_ns = 0;
  Nanos after_ns = 0;  ///< For a drift: at the end.
  /// The fields from here on say where the slower side spends its extra time. See `Growth`.
  Text part;
  Text name, category, file;
  Number line, name_change_ns;
  bool is_new = false;
  bool is_called_more = false;
  Text inside;
  bool is_uniform = false;
  /// `training` or `evaluation`, if the steps before did the other; `optimizer`, for a new one.
  Text phase;
  std::optional<double> batch_ratio;
  TRACEWICK_FIELDS(owner, kind, step, start_ns, steps, duration_ns, before_step, before_ns,
                   after_ns, part, name, category, file, line, name_change_ns, is_new,
                   is_called_more, inside, is_uniform, phase, batch_ratio)
};

/// In order. src/analysis/history/README.md gives the rules.
std::vector<ChangeRow> find_changes(const trace::Process& process, const Stretches& history);

}  // namespace tracewick::analysis
