#include "sources/cpython/traps.hpp"

#if PY_VERSION_HEX < 0x030C0000

#include <array>
#include <atomic>
#include <cstddef>
#include <string>
#include <unordered_map>
#include <utility>

#include "sources/cpython/calls.hpp"
#include "sources/cpython/interception.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/watches.hpp"

namespace tracewick::cpython::traps {
namespace {

/// In words. Such a frame is too large for a usual chunk, and gets one of twice the size.
constexpr int kStackOfATrap = 2100;

// The GIL guards these.
Listener listener = nullptr;
std::size_t known_watches = 0;
/// Maps each trapped code object to its original stack size, and holds a reference to it.
std::unordered_map<PyCodeObject*, int>& trapped() {
  static auto& all = *new std::unordered_map<PyCodeObject*, int>;
  return all;
}

void set(PyCodeObject* code) {
  constexpr int kResumable = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR;
  if (code->co_stacksize >= kStackOfATrap || (code->co_flags & kResumable) != 0) return;
  trapped().emplace(code, code->co_stacksize);
  Py_INCREF(code);
  code->co_stacksize = kStackOfATrap;
}

void clear(PyCodeObject* code) {
  const auto found = trapped().extract(code);
  if (!found) return;
  code->co_stacksize = found.mapped();
  Py_DECREF(code);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the source nests.
void for_each_code(PyCodeObject* code, const auto& visit) {
  visit(code);
  for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(code->co_consts); ++at) {
    PyObject* const constant = PyTuple_GET_ITEM(code->co_consts, at);
    if (PyCode_Check(constant)) for_each_code(reinterpret_cast<PyCodeObject*>(constant), visit);
  }
}

void set_where_watched(PyCodeObject* outermost) {
  const std::string file = utf8(outermost->co_filename);
  for_each_code(outermost, [&file](PyCodeObject* code) {
    if (find_watch(file, utf8(code->co_name)) != nullptr) set(code);
  });
}

void set_in_all_functions() {
  known_watches = count_of_watches();
  const Reference collector = checked(PyImport_ImportModule("gc"));
  const Reference objects =
      collector ? checked(PyObject_CallMethod(collector.get(), "get_objects", nullptr)) : nullptr;
  std::unordered_map<const PyObject*, bool> watched_files;
  for (Py_ssize_t at = 0; objects && at < PyList_GET_SIZE(objects.get()); ++at) {
    PyObject* const object = PyList_GET_ITEM(objects.get(), at);
    if (!PyFunction_Check(object)) continue;
    auto* const code = reinterpret_cast<PyCodeObject*>(PyFunction_GET_CODE(object));
#if PY_VERSION_HEX < 0x030B0000
    // A decorator may have given it the name of what it wraps.
    const auto* const function = reinterpret_cast<PyFunctionObject*>(object);
    if (function->func_name == code->co_name && function->func_dict == nullptr)
      label_code(code, function->func_qualname);
#endif
    const auto [file, is_new] = watched_files.try_emplace(code->co_filename);
    if (is_new) file->second = has_watches(utf8(code->co_filename));
    if (file->second) set_where_watched(code);
  }
}

Interception execution;

PyObject* set_and_execute(PyObject* /*exec*/, PyObject* const* arguments, std::size_t count,
                          PyObject* keywords) {
  if (listener != nullptr && PyVectorcall_NARGS(count) != 0 && PyCode_Check(arguments[0])) {
    auto* const code = reinterpret_cast<PyCodeObject*>(arguments[0]);
#if PY_VERSION_HEX < 0x030B0000
    for_each_code(code, label_inner_functions);  // The sampler cannot ask a frame for them.
#endif
    if (has_watches(utf8(code->co_filename))) set_where_watched(code);
  }
  return execution.pass_on(arguments, count, keywords).release();
}

void tell(PyThreadState* thread, bool is_in_trap) {
  if (listener != nullptr && thread->tracing == 0) listener(thread, is_in_trap);
}

#if PY_VERSION_HEX >= 0x030B0000

constexpr std::size_t kUsualChunk = std::size_t{16} << 10U;
constexpr std::size_t kChunkOfATrap = 2 * kUsualChunk;

PyObjectArenaAllocator next_allocator{};
/// A cache of freed chunks of both sizes, since each new chunk would cost an mmap. A thread that
/// ends may free chunks without the GIL.
std::array<std::array<std::atomic<void*>, 8>, 2> spare_chunks{};

auto& spares_of(std::size_t size) { return spare_chunks[size == kUsualChunk ? 0 : 1]; }

/// Accepts a range of sizes: `enter` shrinks a trap's chunk, and Dynamo may run its guards in the
/// chunk before that.
bool is_of_trap(std::size_t size) { return size > kUsualChunk && size <= kChunkOfATrap; }

void* allocate(void* /*context*/, std::size_t size) {
  if (size != kUsualChunk && size != kChunkOfATrap)
    return next_allocator.alloc(next_allocator.ctx, size);
  if (PyThreadState* const thread = PyGILState_GetThisThreadState();
      size == kChunkOfATrap && thread != nullptr)
    tell(thread, true);
  for (std::atomic<void*>& spare : spares_of(size)) {
    if (void* const chunk = spare.exchange(nullptr)) return chunk;
  }
  return next_allocator.alloc(next_allocator.ctx, size);
}

void release(void* /*context*/, void* block, std::size_t size) {
  if (size < kUsualChunk || size > kChunkOfATrap)
    return next_allocator.free(next_allocator.ctx, block, size);
  // When a frame is popped, the thread has already gone back to the chunk before.
  PyThreadState* const thread = PyGILState_GetThisThreadState();
  const _PyStackChunk* const previous = static_cast<_PyStackChunk*>(block)->previous;
  if (thread != nullptr && previous != nullptr && thread->datastack_chunk == previous &&
      (size != kUsualChunk || is_of_trap(previous->size)))
    tell(thread, is_of_trap(previous->size));
  if (is_of_trap(size)) size = kChunkOfATrap;
  for (std::atomic<void*>& spare : spares_of(size)) {
    if (void* none = nullptr; spare.compare_exchange_strong(none, block)) return;
  }
  next_allocator.free(next_allocator.ctx, block, size);
}

/// The allocator is never removed, since the chunks that `enter` shrank must be freed through it.
bool attach() {
  if (next_allocator.alloc != nullptr) return true;
  PyObject_GetArenaAllocator(&next_allocator);
  PyObjectArenaAllocator own{nullptr, allocate, release};
  PyObject_SetArenaAllocator(&own);
  return true;
}

void detach() {}

#else

[[gnu::noinline]] PyObject* evaluate_near_trap(PyThreadState* thread, PyFrameObject* frame,
                                               int raises) {
  // Dynamo runs a copy of the code, which has not been trapped yet.
  if (listener != nullptr && raises == 0 && !is_folded()) {
    if (const Watch* const watch = watch_of(frame->f_code); watch != nullptr && !watch->is_spent())
      set(frame->f_code);
  }
  if (is_set(frame->f_code)) tell(thread, true);
  PyObject* const result = _PyEval_EvalFrameDefault(thread, frame, raises);
  tell(thread, is_in_trap(thread));
  return result;
}

PyObject* evaluate(PyThreadState* thread, PyFrameObject* frame, int raises) {
  if (thread->c_profilefunc == nullptr && plain_name(frame->f_code) != nullptr) [[likely]] {
    return _PyEval_EvalFrameDefault(thread, frame, raises);
  }
  return evaluate_near_trap(thread, frame, raises);
}

bool is_attached = false;

/// Dynamo puts its evaluator in front of ours while it runs, and calls ours. We do not attach over
/// another evaluator, since removing that one would remove ours.
bool attach() {
  PyInterpreterState* const interpreter = PyInterpreterState_Get();
  if (_PyInterpreterState_GetEvalFrameFunc(interpreter) != _PyEval_EvalFrameDefault)
    return is_attached;
  _PyInterpreterState_SetEvalFrameFunc(interpreter, evaluate);
  return is_attached = true;
}

void detach() {
  PyInterpreterState* const interpreter = PyInterpreterState_Get();
  if (_PyInterpreterState_GetEvalFrameFunc(interpreter) != evaluate) return;
  _PyInterpreterState_SetEvalFrameFunc(interpreter, _PyEval_EvalFrameDefault);
  is_attached = false;
}

#endif

}  // namespace

void install(Listener new_listener) {
  listener = new_listener;
  known_watches = 0;
  execution.install(loaded_module("builtins").get(), "exec", set_and_execute);
  refresh();
}

bool refresh() {
  if (known_watches != count_of_watches()) set_in_all_functions();
  return attach();
}

void remove() {
  if (std::exchange(listener, nullptr) == nullptr) return;
  while (!trapped().empty()) clear(trapped().begin()->first);
  detach();
}

bool is_set(const PyCodeObject* code) { return code->co_stacksize == kStackOfATrap; }

void enter(PyCodeObject* code, bool is_last) {
  is_last ? clear(code) : set(code);
#if PY_VERSION_HEX >= 0x030B0000
  PyThreadState* const thread = PyThreadState_Get();
  _PyStackChunk* const chunk = thread->datastack_chunk;
  const auto used = static_cast<std::size_t>(reinterpret_cast<char*>(thread->datastack_top) -
                                             reinterpret_cast<char*>(chunk));
  if (chunk->size != kChunkOfATrap || !is_of_trap(used)) return;
  chunk->size = used;
  thread->datastack_limit = thread->datastack_top;
#endif
}

bool is_in_trap(const PyThreadState* thread) {
#if PY_VERSION_HEX >= 0x030B0000
  return thread->datastack_chunk != nullptr && is_of_trap(thread->datastack_chunk->size);
#else
  return thread->frame != nullptr && is_set(thread->frame->f_code);
#endif
}

bool is_own([[maybe_unused]] _PyFrameEvalFunction evaluator) {
#if PY_VERSION_HEX >= 0x030B0000
  return false;
#else
  return evaluator == evaluate;
#endif
}

}  // namespace tracewick::cpython::traps

#endif
