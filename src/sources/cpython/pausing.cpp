#include "sources/cpython/pausing.hpp"

#include <cstdint>

#include "recorder/api.h"
#include "sources/cpython/hooks.hpp"
#include "sources/cpython/running_python.hpp"

namespace tracewick::cpython {

Shared<bool> detail::paused = false;

namespace {

PyObject* on_pause = nullptr;
/// The recording's epoch in the high 32 bits, and its count of pauses and resumptions in the low.
std::atomic<std::uint64_t> known_state = 0;

}  // namespace

bool follow_pause() {
  follow_budget();
  const std::uint32_t turns = tw_pause_turns();
  const std::uint64_t state = (std::uint64_t{tw_epoch()} << 32U) | turns;
  if (known_state.exchange(state) == state) return false;
  const bool was_paused = detail::paused;
  detail::paused = turns % 2 != 0;
  if (turns % 2 != 0) {
    if (on_pause != nullptr && !run_python(PyObject_CallNoArgs, on_pause)) PyErr_Clear();
  } else if (was_paused || turns != 0) {
    restart_hooks();
  }
  return was_paused || turns != 0;
}

void set_pause_callback(Reference callback) { Py_XSETREF(on_pause, callback.release()); }

}  // namespace tracewick::cpython
