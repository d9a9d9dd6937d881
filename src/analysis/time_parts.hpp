#pragma once

#include "analysis/table_types.hpp"

namespace tracewick::analysis {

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
