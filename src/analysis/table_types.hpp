#pragma once

// The names with which every analysis declares its rows.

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

}  // namespace tracewick::analysis
