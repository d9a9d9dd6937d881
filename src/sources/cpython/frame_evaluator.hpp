#pragma once

// Before Python 3.12 a profile hook slows every instruction, so loops would seem to take up to
// twice their true share. A frame evaluation function (PEP 523) therefore records the usual call
// itself, and runs its frame with the interpreter's tracing off.
//
// The thread keeps the profile hook. It sees the frames that were running already, those that are
// watched, and any in which tracing comes back on, as it does for a debugger.

#include <Python.h>

#if PY_VERSION_HEX < 0x030C0000

namespace tracewick::cpython::frame_evaluator {

struct Hook {
  Py_tracefunc function = nullptr;
  bool records_calls = true;
  /// Called for a thread that has no hook, since it may be new.
  void (*offer)(PyThreadState* thread) = nullptr;
  /// Switches tracing on again in all threads that have the hook.
  void (*take_over)() = nullptr;
};

/// Does nothing if another evaluator is installed, since removing that one would remove ours.
void attach(const Hook& hook);
void detach();
[[nodiscard]] bool is_own(_PyFrameEvalFunction evaluator);
/// Under a hook, Python 3.11 no longer inlines `__getitem__`, so a recursion through it takes C
/// stack. True if a deep recursion has used half of the stack.
[[nodiscard]] bool is_too_deep_for_a_hook(const PyThreadState* thread);

/// Removes the evaluator while it lives, so that Python 3.11 inlines calls as in an untraced job.
class Suspended {
 public:
  Suspended();
  ~Suspended();
  Suspended(const Suspended&) = delete;
  Suspended& operator=(const Suspended&) = delete;

 private:
  bool was_set_;
};

}  // namespace tracewick::cpython::frame_evaluator

#endif
