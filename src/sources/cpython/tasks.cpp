#include "sources/cpython/tasks.hpp"

#include <cstdint>
#include <vector>

#include "recorder/notes.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/running_python.hpp"
#include "sources/cpython/value_text.hpp"

namespace tracewick::cpython {
namespace {

constexpr Py_ssize_t kLongestTaskName = 200;

/// The addresses are only compared.
struct Turn {
  const PyObject* task;
  const PyFrameObject* frame;
};

/// More than one while an eager task starts inside another.
struct Turns {
  std::vector<Turn> running;
  std::uint32_t epoch = 0;
  std::uint32_t pause_turns = 0;
};
thread_local Turns turns;

Reference call(PyObject* object, const char* method) {
  return object == nullptr ? nullptr : call_method(object, method, nullptr);
}

Reference current_task() {
  const Reference native = loaded_module("_asyncio");
  const Reference loop = call(native.get(), "_get_running_loop");
  if (!loop || loop.get() == Py_None) return nullptr;
#if PY_VERSION_HEX >= 0x030C0000
  return call(native.get(), "current_task");
#else
  return item(attribute(native.get(), "_current_tasks").get(), loop.get());
#endif
}

}  // namespace

void enter_coroutine(PyFrameObject* frame) {
  const Reference task = current_task();
  if (!task || task.get() == Py_None) return;
  // The end of a turn goes unseen if a pause or another recording comes between.
  if (turns.epoch != tw_epoch() || turns.pause_turns != tw_pause_turns()) {
    turns = {{}, tw_epoch(), tw_pause_turns()};
  }
  if (!turns.running.empty() && turns.running.back().task == task.get()) return;
  turns.running.push_back({task.get(), frame});
  tw_note_task(reinterpret_cast<std::uintptr_t>(task.get()),
               as_text(clipped(call(task.get(), "get_name").get(), kLongestTaskName)));
}

void leave_coroutine(const PyFrameObject* frame) {
  if (!turns.running.empty() && turns.running.back().frame == frame) turns.running.pop_back();
}

}  // namespace tracewick::cpython
