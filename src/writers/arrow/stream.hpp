#pragma once

#include <functional>

#include "writers/arrow/abi.hpp"
#include "writers/arrow/batch.hpp"

namespace tracewick::writers::arrow {

/// Wraps a consumer's wait for the scan's thread. The bindings release the GIL here, because that
/// thread needs it to read a pickle.
inline void (*wait_for_scan)(const std::function<void()>& wait) = nullptr;

// The caller of either function must release the result, and may do so on any thread.

ArrowSchema export_schema(const Fields& fields);

/// One scan of the table. It starts when the first batch is asked for, and keeps a batch ahead.
ArrowArrayStream export_stream(Table table);

}  // namespace tracewick::writers::arrow
