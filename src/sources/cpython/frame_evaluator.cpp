#include "sources/cpython/frame_evaluator.hpp"

#if PY_VERSION_HEX < 0x030C0000

#if PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_frame.h>
#endif
#include <pthread.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "sources/cpython/arguments_of_calls.hpp"
#include "sources/cpython/call_cost.hpp"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/pausing.hpp"
#include "sources/cpython/running_python.hpp"

namespace tracewick::cpython::frame_evaluator {
namespace {

constexpr int kIsResumable = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR;

#if PY_VERSION_HEX >= 0x030B0000
using Frame = _PyInterpreterFrame;
constexpr int kTracing = 255;
constexpr bool kInlinesCalls = true;
/// Before 3.11.4, `__getitem__` is inlined and bypasses the evaluator.
bool sees_all_calls() { return Py_Version >= 0x030B0400; }
/// A frame that only creates a generator ends before the function's first line, and is no call.
bool only_makes_generator(const Frame* frame) {
  return (frame->f_code->co_flags & kIsResumable) != 0 && frame->owner != FRAME_OWNED_BY_GENERATOR;
}
PyFrameObject* object_of(Frame* /*frame*/) { return nullptr; }
#else
using Frame = PyFrameObject;
constexpr int kTracing = 1;
constexpr bool kInlinesCalls = false;
bool sees_all_calls() { return true; }
bool only_makes_generator(const Frame* /*frame*/) { return false; }
PyFrameObject* object_of(Frame* frame) { return frame; }
void prepare_handing_over() {}
void hand_arguments_over(PyThreadState* /*thread*/, Frame* /*frame*/) {}
#endif

/// With an evaluator each call takes C stack, which on 3.11 it otherwise does not. To prevent an
/// overflow, the evaluator detaches for good once a thread has used an eighth of its stack.
constexpr std::size_t kPartsOfTheStack = 8;

// The GIL guards these.
Hook attached;
std::uint64_t last_thread = 0;
std::uintptr_t its_stack_limit = 0;
std::uintptr_t its_stack_middle = 0;

PyObject* evaluate_frame(PyThreadState* thread, Frame* frame, int raises);

bool replace(_PyFrameEvalFunction present, _PyFrameEvalFunction next) {
  PyInterpreterState* const interpreter = PyInterpreterState_Get();
  if (_PyInterpreterState_GetEvalFrameFunc(interpreter) != present) return false;
  _PyInterpreterState_SetEvalFrameFunc(interpreter, next);
  return true;
}

[[gnu::noinline]] void find_stack_limit(const PyThreadState* thread) {
  thread_local const auto kStack = [] {
    pthread_attr_t attributes;
    void* lowest = nullptr;
    std::size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
      pthread_attr_getstack(&attributes, &lowest, &size);
      pthread_attr_destroy(&attributes);
    }
    return std::pair(reinterpret_cast<std::uintptr_t>(lowest), size);
  }();
  const auto [lowest, size] = kStack;
  last_thread = thread->id;
  its_stack_limit = size == 0 ? UINTPTR_MAX : lowest + size - (size / kPartsOfTheStack);
  its_stack_middle = lowest + (size / 2);
}

bool has_room(const PyThreadState* thread) {
  if (thread->id != last_thread) [[unlikely]] {
    find_stack_limit(thread);
  }
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) > its_stack_limit;
}

bool has_only_our_hook(const PyThreadState* thread) {
  return thread->c_profilefunc == attached.function && attached.function != nullptr &&
         thread->c_tracefunc == nullptr && thread->tracing == 0;
}

bool records() { return attached.records_calls && !is_paused(); }

/// Hides what we run from the hooks, and the job's exception from what we run.
void as_in_a_hook(PyThreadState* thread, const auto& run) {
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  const auto tracing = thread->cframe->use_tracing;
  {
    const HooksSuspended suspended;
    run();
  }
  if (has_only_our_hook(thread)) thread->cframe->use_tracing = tracing;
  if (type != nullptr) PyErr_Restore(type, error, traceback);
}

enum class FrameHandler : std::uint8_t { kEvaluator, kHook, kSignalHandler };

/// Unlike in a hook, the frame is not yet the thread's current one.
[[gnu::noinline]] FrameHandler enter_slowly(PyThreadState* thread, Frame* frame) {
  PyCodeObject* const code = frame->f_code;
  if (!records() && plain_name(code) != nullptr) return FrameHandler::kEvaluator;
  FrameHandler handler = FrameHandler::kHook;
  as_in_a_hook(thread, [&] {
    // A calibration may raise, which must not end a generator before its frame has run.
    if ((code->co_flags & kIsResumable) == 0 && records() &&
        calibrate_if_wanted(Outcome::kDone, code) == Outcome::kRaised) {
      handler = FrameHandler::kSignalHandler;
      return;
    }
    tw_name* const name = name_of_code(code, object_of(frame));
    if (plain_name(code) == nullptr || is_folded()) return;
    handler = FrameHandler::kEvaluator;
    if (!records()) return;
    if (kInlinesCalls && (code->co_flags & kIsResumable) != 0) tw_mark_cheap(name);
    adopt_running_frames();
    if (!tw_enter(name, code)) follow_pause();
  });
  return handler;
}

[[gnu::noinline]] void leave_slowly(PyThreadState* thread, PyCodeObject* code) {
  if (!records()) return;
  as_in_a_hook(thread, [code] {
    // Frames that are adopted now do not include this one.
    if (!tw_leave_innermost(code) && !adopt_running_frames()) tw_leave(code);
  });
}

/// Runs a frame that the evaluator does not record.
[[gnu::noinline]] PyObject* pass_on(PyThreadState* thread, Frame* frame, int raises) {
  if (attached.function != nullptr && !has_room(thread)) detach();
  if (attached.function == nullptr) {
    replace(evaluate_frame, _PyEval_EvalFrameDefault);  // Dynamo may have put it back.
  } else if (thread->c_profilefunc == nullptr) {
    attached.offer(thread);
    if (has_only_our_hook(thread)) return evaluate_frame(thread, frame, raises);
  }
  return _PyEval_EvalFrameDefault(thread, frame, raises);
}

/// A frame inherits `use_tracing` from its caller, and copies its own value back when it ends.
[[gnu::flatten]] PyObject* evaluate_frame(PyThreadState* thread, Frame* frame, int raises) {
  hand_arguments_over(thread, frame);
  if (!has_only_our_hook(thread) || !has_room(thread) || only_makes_generator(frame)) [[unlikely]] {
    return pass_on(thread, frame, raises);
  }
  PyCodeObject* const code = frame->f_code;
  FrameHandler handler = FrameHandler::kEvaluator;
  if (!records() || !try_enter_frame(code)) [[unlikely]] {
    handler = enter_slowly(thread, frame);
    if (handler == FrameHandler::kSignalHandler) return nullptr;
  }
  const auto callers_tracing = thread->cframe->use_tracing;
  thread->cframe->use_tracing = handler == FrameHandler::kEvaluator ? 0 : kTracing;
  PyObject* const result = _PyEval_EvalFrameDefault(thread, frame, raises);
  if (has_only_our_hook(thread)) [[likely]] {
    if (thread->cframe->use_tracing == 0 && !try_leave_frame(code)) leave_slowly(thread, code);
    thread->cframe->use_tracing = callers_tracing;
  }
  return result;
}

}  // namespace

void attach(const Hook& hook) {
  prepare_handing_over();
  if (sees_all_calls() && (replace(_PyEval_EvalFrameDefault, evaluate_frame) ||
                           replace(evaluate_frame, evaluate_frame)))
    attached = hook;
}

void detach() {
  if (attached.function == nullptr) return;
  attached.take_over();
  attached = {};
  replace(evaluate_frame, _PyEval_EvalFrameDefault);
}

bool is_too_deep_for_a_hook(const PyThreadState* thread) {
  constexpr int kSafeDepth = 2000;
#if PY_VERSION_HEX >= 0x030B0000
  const int depth = thread->recursion_limit - thread->recursion_remaining;
#else
  const int depth = 0;  // Nothing is inlined, with or without a hook.
#endif
  return depth > kSafeDepth && !has_room(thread) &&
         reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) < its_stack_middle;
}

bool is_own(_PyFrameEvalFunction evaluator) { return evaluator == evaluate_frame; }

Suspended::Suspended() : was_set_(replace(evaluate_frame, _PyEval_EvalFrameDefault)) {}

Suspended::~Suspended() {
  if (was_set_ && !replace(_PyEval_EvalFrameDefault, evaluate_frame)) detach();
}

}  // namespace tracewick::cpython::frame_evaluator

#endif
