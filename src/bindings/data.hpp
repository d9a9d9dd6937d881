#pragma once

// Hands tables and slices to Python through Arrow's C interface.

#include <nanobind/nanobind.h>

namespace tracewick::bindings {

inline void define_data(nanobind::module_& /*module*/) {}

}  // namespace tracewick::bindings
