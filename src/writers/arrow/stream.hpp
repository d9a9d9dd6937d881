#pragma once

#include <functional>

#include "writers/arrow/abi.hpp"
#include "writers/arrow/batch.hpp"

namespace tracewick::writers::arrow {

/// Runs a consumer's wait for the scan's thread. The bindings let go of the GIL meanwhile, which
/// that thread needs to read a pickle.
inline void (*wait_for_scan)(const std::function<void()>& wait) = nullptr;

// The caller of either must release the result, on any thread.

ArrowSchema export_schema(const Fields& fields);

/// One scan of the table. It starts when the first batch is asked for, and keeps a batch ahead.
ArrowArrayStream export_stream(Table table);

}  // namespace tracewick::writers::arrow
