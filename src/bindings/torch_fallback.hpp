#pragma once

// What hooks/torch_fallback.py does for each event.

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "bindings/conversions.hpp"
#include "recorder/api.h"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/frames.hpp"
#include "sources/torch/profiler_window.hpp"

namespace tracewick::bindings {

/// Follows `record_function` from the frames of its `__enter__` and `__exit__`.
class Ranges {
 public:
  /// `on_other_manager` is called when the frame is that of another class in the same file.
  Ranges(nb::type_object range_class, nb::callable on_other_manager, bool records)
      : range_class_(std::move(range_class)),
        on_other_manager_(std::move(on_other_manager)),
        records_(records) {}

  void entered(nb::handle frame) {
    const nb::object manager = manager_in(frame);
    if (!nb::isinstance(manager, range_class_)) {
      on_other_manager_();
    } else if (records_) {
      const std::string name = cpython::utf8(cpython::attribute(manager.ptr(), "name").get());
      cpython::adopt_running_frames();
      open_[manager.ptr()] = begin(name);
    }
  }

  void left(nb::handle frame) {
    const auto found = open_.extract(manager_in(frame).ptr());
    if (found.empty()) return;
    const Range& range = found.mapped();
    tw_end_range(range.token);
    if (range.step >= 0) tw_profiler_step(range.step, range.start);
  }

 private:
  struct Range {
    std::uint64_t start = 0;
    std::uint64_t token = 0;
    std::int64_t step = -1;
  };

  static nb::object manager_in(nb::handle frame) {
    if (!PyFrame_Check(frame.ptr())) throw nb::type_error("a frame is needed");
    cpython::Reference self =
        cpython::local_variable(reinterpret_cast<PyFrameObject*>(frame.ptr()), "self");
    if (!self) throw nb::key_error("self");
    return nb::steal(self.release());
  }

  static Range begin(const std::string& name) {
    constexpr std::string_view kStepPrefix = "ProfilerStep#";
    Range range{tw_ticks(), tw_begin_range(tw_intern(TW_ANNOTATION, as_text(name), {}, 0))};
    if (name.starts_with(kStepPrefix)) {
      std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), range.step);
    }
    return range;
  }

  nb::type_object range_class_;
  nb::callable on_other_manager_;
  bool records_;
  std::unordered_map<const PyObject*, Range> open_;
};

inline void define_fallback(nb::module_& module) {
  static torch::ProfilerWindow window;
  module.def("open_window", [] { window.open(); });
  module.def("close_window", [] { window.close(); });
  module.def("record_window", [](const nb::list& events, bool operators) {
    check(window.record(events.ptr(), operators));
  });
  nb::class_<Ranges>(module, "Ranges")
      .def(nb::init<nb::type_object, nb::callable, bool>())
      .def("entered", &Ranges::entered, nb::lock_self())
      .def("left", &Ranges::left, nb::lock_self());
}

}  // namespace tracewick::bindings
