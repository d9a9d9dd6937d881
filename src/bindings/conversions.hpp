#pragma once

#include <nanobind/nanobind.h>

#include <string>

namespace tracewick::bindings {

namespace nb = nanobind;

/// For a function that sets a Python exception when it fails.
inline void check(bool succeeded) {
  if (!succeeded) throw nb::python_error();
}

inline std::string path_from(const nb::bytes& path) { return {path.c_str(), path.size()}; }

}  // namespace tracewick::bindings
