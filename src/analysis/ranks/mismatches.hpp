#pragma once

#include "analysis/table_types.hpp"
#include "trace/ranks/job.hpp"

namespace tracewick::analysis::ranks {

/// `collective_mismatches`: where ranks disagree in order, type, size or root, or never came.
Table mismatches(const trace::ranks::Job& job);

}  // namespace tracewick::analysis::ranks
