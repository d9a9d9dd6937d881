#pragma once

#include "trace/part.hpp"
#include "writers/arrow/batch.hpp"

namespace tracewick::writers::arrow {

Fields slice_fields();

/// Adds the part's slices, track by track, and numbers them from `next_id` on.
void add_slices(const trace::Part& part, std::int64_t& next_id, BatchWriter& rows);

/// The number of the step that holds `time`.
std::optional<std::int64_t> step_at(const trace::Process& process, trace::Nanos time);

}  // namespace tracewick::writers::arrow
