#include "sources/torch/profiler_window.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "recorder/api.h"

namespace tracewick::torch {
namespace {

/// -1 with an exception set on failure.
std::int64_t call_for_integer(PyObject* event, const char* method) {
  if (PyErr_Occurred() != nullptr) return -1;
  PyObject* const result = PyObject_CallMethod(event, method, nullptr);
  if (result == nullptr) return -1;
  const std::int64_t value = PyLong_AsLongLong(result);
  Py_DECREF(result);
  return value;
}

tw_name* name_of(PyObject* event) {
  PyObject* const text = PyObject_CallMethod(event, "name", nullptr);
  Py_ssize_t size = 0;
  const char* const bytes = text == nullptr ? nullptr : PyUnicode_AsUTF8AndSize(text, &size);
  tw_name* const name =
      bytes == nullptr ? nullptr
                       : tw_intern(TW_OPERATOR, {bytes, static_cast<std::size_t>(size)}, {}, 0);
  Py_XDECREF(text);
  return name;
}

}  // namespace

ProfilerWindow::Reading ProfilerWindow::Reading::now() {
  Reading best;
  std::uint64_t tightest = std::numeric_limits<std::uint64_t>::max();
  for (int attempt = 0; attempt < 5; ++attempt) {
    const std::uint64_t before = tw_ticks();
    const std::chrono::nanoseconds real = std::chrono::system_clock::now().time_since_epoch();
    const std::uint64_t width = tw_ticks() - before;
    if (width < tightest) best = {before + (width / 2), real.count()};
    tightest = std::min(tightest, width);
  }
  return best;
}

std::uint64_t ProfilerWindow::ticks_at(std::int64_t realtime_ns) const {
  const std::int64_t length = std::max<std::int64_t>(1, last_.realtime_ns - first_.realtime_ns);
  const double share =
      static_cast<double>(realtime_ns - first_.realtime_ns) / static_cast<double>(length);
  const auto ticks = static_cast<double>(last_.ticks - first_.ticks);
  return first_.ticks + std::llround(std::clamp(share, 0.0, 1.0) * ticks);
}

bool ProfilerWindow::record(PyObject* events) const {
  const Py_ssize_t count = PyList_Size(events);
  for (Py_ssize_t at = 0; at < count; ++at) {
    PyObject* const event = PyList_GET_ITEM(events, at);
    tw_name* const name = name_of(event);
    const std::int64_t start = call_for_integer(event, "start_ns");
    const std::int64_t duration = call_for_integer(event, "duration_ns");
    const std::int64_t tid = call_for_integer(event, "device_resource_id");
    if (PyErr_Occurred() != nullptr) return false;
    tw_past_slice(name, tid, ticks_at(start),
                  ticks_at(start + std::max<std::int64_t>(0, duration)));
  }
  return count >= 0;
}

}  // namespace tracewick::torch
