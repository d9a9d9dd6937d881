#pragma once

// The names and column groups with which every analysis declares its rows.

#include "trace/history.hpp"
#include "trace/table.hpp"

namespace tracewick::analysis {

using trace::Interval;
using trace::Moment;
using trace::Nanos;
using trace::Number;
using trace::Owner;
using trace::ProcessId;
using trace::ranked;
using trace::Table;
using trace::Tables;
using trace::Text;
using trace::text_or_null;
using trace::unless_zero;

/// Where a stretch of the loop's thread went. The parts sum to its duration, or all are unknown.
struct TimeParts {
  Number data_ns, operator_ns, sync_ns, collective_ns, gc_ns, compile_ns, python_ns, tracing_ns;
  TRACEWICK_FIELDS(data_ns, operator_ns, sync_ns, collective_ns, gc_ns, compile_ns, python_ns,
                   tracing_ns)
};

inline TimeParts parts_of(const trace::SplitTimes& split) {
  return {split.data, split.operators, split.sync,     split.collectives,
          split.gc,   split.compile,   split.python(), split.tracing};
}

}  // namespace tracewick::analysis
