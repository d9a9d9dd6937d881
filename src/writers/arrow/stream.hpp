#pragma once

#include "writers/arrow/abi.hpp"
#include "writers/arrow/batch.hpp"

namespace tracewick::writers::arrow {

// The caller of either must release the result, on any thread.

ArrowSchema export_schema(const Fields& fields);

/// One scan of the table. It starts when the first batch is asked for, and keeps a batch ahead.
ArrowArrayStream export_stream(Table table);

}  // namespace tracewick::writers::arrow
