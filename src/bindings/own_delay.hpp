#pragma once

#include <nanobind/stl/string.h>

#include <string>

#include "bindings/conversions.hpp"
#include "sources/cpython/own_delay.hpp"

namespace tracewick::bindings {

inline void define_own_delay(nb::module_& module) {
  using cpython::OwnDelay;
  nb::class_<OwnDelay>(module, "OwnDelay")
      .def(nb::init<std::string>())
      .def("__enter__", &OwnDelay::begin)
      .def("__exit__", [](OwnDelay& delay, const nb::args& /*details*/) { delay.end(); });
}

}  // namespace tracewick::bindings
