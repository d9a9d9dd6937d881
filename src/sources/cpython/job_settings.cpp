#include "sources/cpython/job_settings.hpp"

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "recorder/sampling.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/running_python.hpp"

namespace tracewick::cpython {
namespace {

/// Calls the function only if it is built in, so that no Python code runs.
Reference ask_built_in(const char* module, const char* name) {
  const Reference function = stored_attribute(loaded_module(module).get(), name);
  if (!function || !PyCFunction_Check(function.get())) return nullptr;
  return checked(run_python(PyObject_CallNoArgs, function.get()).release());
}

bool is_set_to(const char* variable, std::string_view value) {
  const char* const found = std::getenv(variable);
  return found != nullptr && found == value;
}

bool has_python_tracer() {
  const Reference tracer = ask_built_in("sys", "gettrace");
  const Reference profiler = ask_built_in("sys", "getprofile");
#if PY_VERSION_HEX >= 0x030C0000
  constexpr int kProfilersId = 2;
  PyObject* const monitoring = PySys_GetObject("monitoring");
  if (monitoring != nullptr &&
      utf8(call_method(monitoring, "get_tool", "i", kProfilersId).get()) == "cProfile")
    return true;
#endif
  return (tracer && tracer.get() != Py_None) || (profiler && profiler.get() != Py_None);
}

std::uint32_t debug_modes() {
  const Reference is_profiling =
      stored_attribute(loaded_module("torch.autograd.profiler").get(), "_is_profiler_enabled");
  std::uint32_t modes = 0;
  if (ask_built_in("torch._C", "is_anomaly_enabled").get() == Py_True)
    modes |= TW_ANOMALY_DETECTION;
  if (is_set_to("CUDA_LAUNCH_BLOCKING", "1") || is_set_to("HIP_LAUNCH_BLOCKING", "1"))
    modes |= TW_LAUNCH_BLOCKING;
  if (is_set_to("TORCH_DISTRIBUTED_DEBUG", "DETAIL")) modes |= TW_DISTRIBUTED_DEBUG;
  if (is_tracemalloc_on()) {
    const Reference frames = ask_built_in("_tracemalloc", "get_traceback_limit");
    modes |=
        TW_TRACEMALLOC | (frames && PyLong_AsLong(frames.get()) > 1 ? TW_TRACEMALLOC_STACKS : 0);
  }
  if (has_python_tracer()) modes |= TW_PYTHON_TRACER;
  if (is_profiling.get() == Py_True) modes |= TW_TORCH_PROFILER;
  return modes;
}

}  // namespace

bool is_tracemalloc_on() { return ask_built_in("_tracemalloc", "is_tracing").get() == Py_True; }

void look_at_settings() {
  static std::atomic<std::uint32_t> epoch = 0;
  static std::atomic<std::uint64_t> calls = 0;
  static std::atomic<std::int64_t> last_second = 0;
  static std::atomic<std::uint32_t> on_before = 0;
  if (epoch.load(std::memory_order_relaxed) != tw_epoch()) {
    epoch = tw_epoch();
    calls = 0;
    on_before = 0;
  }
  const std::int64_t second =
      std::chrono::steady_clock::now().time_since_epoch() / std::chrono::seconds(1);
  if (!std::has_single_bit(++calls) && last_second.load(std::memory_order_relaxed) == second)
    return;
  last_second = second;
  const Reference threads = ask_built_in("torch._C", "get_num_threads");
  const std::uint32_t modes = debug_modes();
  // A mode counts only if it is on in two checks in a row, which leaves out a profiler's window.
  tw_note_settings(threads && PyLong_Check(threads.get()) ? PyLong_AsLong(threads.get()) : 0,
                   modes & on_before.exchange(modes));
}

}  // namespace tracewick::cpython
