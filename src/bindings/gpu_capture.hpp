#pragma once

// Chooses, starts and stops the back end that captures GPU activity.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <string>
#include <utility>

#include "bindings/conversions.hpp"
#include "recorder/stalls.hpp"
#include "sources/cuda/cuda.hpp"
#include "sources/gpu/library.hpp"
#include "sources/rocm/rocm.hpp"

namespace tracewick::bindings {

inline gpu::Backend& backend_for(const std::string& path, bool may_force) {
  const std::string name = path.substr(path.rfind('/') + 1);
  if (name.starts_with("librocprofiler-sdk")) return rocm::rocprofiler_backend(path, may_force);
  if (name.starts_with("libroctracer")) return rocm::roctracer_backend(path);
  return cuda::cupti_backend(path);
}

/// Returns `{"", action()}`, or the kind of loss and its cause if capture is unavailable.
template <typename Action>
std::pair<std::string, std::string> outcome_of(const Action& action) {
  // A vendor's library takes locks that another thread may hold while it waits for the GIL.
  const nb::gil_scoped_release released;
  try {
    return {"", action()};
  } catch (const gpu::Unavailable& error) {
    return {error.loss(), error.what()};
  }
}

inline void define_gpu(nb::module_& module) {
  module.def("start_gpu", [](const nb::bytes& library, bool may_force) {
    return outcome_of([may_force, path = path_from(library)] {
      return gpu::start([&]() -> gpu::Backend& { return backend_for(path, may_force); });
    });
  });
  module.def("stop_gpu", [](std::int64_t patience_ms) {
    const nb::gil_scoped_release released;
    gpu::stop(std::chrono::milliseconds(patience_ms));
  });
  module.def("set_building_graphs", [](bool is_building) {
    const nb::gil_scoped_release released;
    gpu::set_building_graphs(is_building);
  });
  module.def("forget_gpu_stall", [] { tw_note_stall(nullptr, 0, 0); });
  module.def("check_cuda_driver", [] {
    return outcome_of([] {
      cuda::require_driver();
      return "";
    });
  });
  module.def("loaded_library", [](std::string_view prefix) {
    const std::string path = gpu::loaded_library(prefix);
    return nb::bytes(path.data(), path.size());
  });
}

}  // namespace tracewick::bindings
