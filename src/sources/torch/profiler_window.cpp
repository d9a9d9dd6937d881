#include "sources/torch/profiler_window.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace tracewick::torch {
namespace {

/// A `_KinetoEvent`. After a failure an exception is set, and every answer is empty.
class Event {
 public:
  explicit Event(PyObject* event) : event_(event) {}

  /// Also for a boolean or an enumerator.
  [[nodiscard]] std::int64_t integer(const char* method) const {
    PyObject* const result = call(method);
    PyObject* const number = result == nullptr ? nullptr : PyNumber_Long(result);
    const std::int64_t value = number == nullptr ? 0 : PyLong_AsLongLong(number);
    Py_XDECREF(number);
    Py_XDECREF(result);
    return value;
  }

  [[nodiscard]] std::string text(const char* method) const {
    PyObject* const result = call(method);
    Py_ssize_t size = 0;
    const char* const bytes = result == nullptr ? nullptr : PyUnicode_AsUTF8AndSize(result, &size);
    std::string value = bytes == nullptr ? std::string() : std::string(bytes, size);
    Py_XDECREF(result);
    return value;
  }

  [[nodiscard]] bool has(const char* method) const {
    return PyErr_Occurred() == nullptr && PyObject_HasAttrString(event_, method) != 0;
  }

 private:
  [[nodiscard]] PyObject* call(const char* method) const {
    return PyErr_Occurred() == nullptr ? PyObject_CallMethod(event_, method, nullptr) : nullptr;
  }

  PyObject* event_;
};

/// For a torch that does not tell the type. Nothing for an operator.
std::optional<tw_category> guess_category(std::string_view name, bool on_device) {
  if (on_device) {
    if (name.starts_with("Memcpy")) return TW_COPY;
    if (name.starts_with("Memset")) return TW_MEMSET;
    return name.ends_with(" Sync") || name == "Stream Wait Event" ? TW_DEVICE_SYNC : TW_KERNEL;
  }
  const auto is_call_of = [name](std::string_view prefix) {
    return name.size() > prefix.size() && name.starts_with(prefix) && name[prefix.size()] >= 'A' &&
           name[prefix.size()] <= 'Z';
  };
  if (is_call_of("cuda") || is_call_of("hip") || is_call_of("ur")) return TW_RUNTIME_CALL;
  if (is_call_of("cu") || is_call_of("ze")) return TW_DRIVER_CALL;
  return std::nullopt;
}

/// Nothing for what is neither a call nor device activity.
std::optional<tw_category> category_of(const Event& event, std::string_view name) {
  const bool on_device = event.integer("device_type") != 0;
  if (on_device && event.integer("is_user_annotation") != 0) return std::nullopt;
  const std::string type = event.has("activity_type") ? event.text("activity_type") : "";
  if (type.ends_with("_runtime")) return TW_RUNTIME_CALL;
  if (type.ends_with("_driver")) return TW_DRIVER_CALL;
  if (type == "gpu_memcpy") return TW_COPY;
  if (type == "gpu_memset") return TW_MEMSET;
  if (type == "overhead" || type == "cpu_op") return std::nullopt;
  return guess_category(name, on_device);
}

std::uint64_t bytes_of(const Event& event) {
  constexpr std::string_view kKey = R"("bytes": )";
  const std::string json = event.has("metadata_json") ? event.text("metadata_json") : "";
  std::uint64_t bytes = 0;
  if (const std::size_t at = json.find(kKey); at != std::string::npos) {
    std::from_chars(json.data() + at + kKey.size(), json.data() + json.size(), bytes);
  }
  return bytes;
}

}  // namespace

ProfilerWindow::Reading ProfilerWindow::Reading::now() {
  // The thread may be preempted between the reads, so keep the tightest of a few tries.
  constexpr int kClockReadTries = 5;
  Reading best;
  std::uint64_t tightest = std::numeric_limits<std::uint64_t>::max();
  for (int attempt = 0; attempt < kClockReadTries; ++attempt) {
    const std::uint64_t before = tw_ticks();
    const std::chrono::nanoseconds early = std::chrono::steady_clock::now().time_since_epoch();
    const std::chrono::nanoseconds real = std::chrono::system_clock::now().time_since_epoch();
    const std::chrono::nanoseconds late = std::chrono::steady_clock::now().time_since_epoch();
    const std::uint64_t width = tw_ticks() - before;
    if (width < tightest) {
      best = {real.count(), (early + ((late - early) / 2)).count()};
    }
    tightest = std::min(tightest, width);
  }
  return best;
}

double ProfilerWindow::share_at(std::int64_t realtime_ns) const {
  const std::int64_t length = std::max<std::int64_t>(1, last_.realtime_ns - first_.realtime_ns);
  return static_cast<double>(realtime_ns - first_.realtime_ns) / static_cast<double>(length);
}

std::int64_t ProfilerWindow::monotonic_at(std::int64_t realtime_ns) const {
  constexpr std::int64_t kReadingError = 1000;
  // Unless the wall clock was set, the two differ by a constant, and durations stay as reported.
  const std::int64_t offset = first_.monotonic_ns - first_.realtime_ns;
  const std::int64_t change = last_.monotonic_ns - last_.realtime_ns - offset;
  if (std::abs(change) < kReadingError) return realtime_ns + offset;
  return realtime_ns + offset + std::llround(share_at(realtime_ns) * static_cast<double>(change));
}

bool ProfilerWindow::record(PyObject* events) const {
  const Py_ssize_t count = PyList_Size(events);
  for (Py_ssize_t at = 0; at < count && PyErr_Occurred() == nullptr; ++at) {
    const Event event(PyList_GET_ITEM(events, at));
    const std::string text = event.text("name");
    const std::optional<tw_category> category = category_of(event, text);
    if (!category) continue;
    const std::int64_t start = event.integer("start_ns");
    const std::int64_t duration = event.integer("duration_ns");
    const auto lane = static_cast<std::uint32_t>(event.integer("device_resource_id"));
    if (PyErr_Occurred() != nullptr) break;
    tw_name* const name = tw_intern(*category, as_text(text), {}, 0);
    if (start <= 0 || duration < -1) {  // Kineto adds 1 ns to the start of AMD's work.
      tw_count_loss("gpu_bad_times", 1);
    } else {
      const tw_activity activity{
          .name = name,
          .start_ns = monotonic_at(start),
          .end_ns = monotonic_at(start + std::max<std::int64_t>(0, duration)),
          .link = static_cast<std::uint64_t>(event.integer("correlation_id")),
          .tid = lane,
          .device = static_cast<std::uint32_t>(event.integer("device_index")),
          .stream = lane,
          .bytes = category == TW_COPY || category == TW_MEMSET ? bytes_of(event) : 0};
      tw_add_activities(&activity, 1);
    }
  }
  return PyErr_Occurred() == nullptr;
}

}  // namespace tracewick::torch
