#include "sources/cpython/requests.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <new>
#include <utility>

#include "recorder/serving.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/transformers.hpp"
#include "sources/cpython/vllm.hpp"

namespace tracewick::cpython {
namespace {

struct MarkedRequest {
  PyObject base;
  PyObject* name;           ///< As UTF-8 bytes.
  PyObject* context_token;  ///< Undoes `__enter__`.
  OpenRequest request;
};

PyObject* current_request = nullptr;  // A context variable.

MarkedRequest& as_marked(PyObject* object) { return *reinterpret_cast<MarkedRequest*>(object); }

std::string_view name_of(const MarkedRequest& marked) {
  return {PyBytes_AS_STRING(marked.name), static_cast<std::size_t>(PyBytes_GET_SIZE(marked.name))};
}

/// None leaves `count` as it is. A tensor is refused, since reading one waits for its device.
int read_count(PyObject* number, void* count) {
  if (number == Py_None) return 1;
  const bool is_integer = PyLong_Check(number) || base_named(number, "numpy.integer") != nullptr;
  const Reference index = is_integer ? checked(PyNumber_Index(number)) : nullptr;
  const std::optional<std::int64_t> value = as_count(index.get());
  if (!value) {
    PyErr_SetString(is_integer ? PyExc_ValueError : PyExc_TypeError,
                    "a count of tokens must be an int that is not negative");
    return 0;
  }
  *static_cast<std::int64_t*>(count) = *value;
  return 1;
}

PyObject* new_request(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* text = nullptr;
  std::int64_t input_tokens = TW_UNKNOWN_COUNT;
  if (PyArg_ParseTuple(arguments, "UO&:request", &text, read_count, &input_tokens) == 0)
    return nullptr;
  Reference name(PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace"));
  PyObject* const self = name ? type->tp_alloc(type, 0) : nullptr;
  if (self == nullptr) return nullptr;
  MarkedRequest& marked = as_marked(self);
  marked.name = name.release();
  new (&marked.request) OpenRequest;
  marked.request.record.input_tokens = input_tokens;
  marked.request.begin(TW_MARKED_REQUEST, name_of(marked));
  return self;
}

/// Nothing can finish a freed request, so an open one ends as failed.
void free_request(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  MarkedRequest& marked = as_marked(self);
  marked.request.end(name_of(marked), true);
  Py_DECREF(marked.name);
  Py_XDECREF(marked.context_token);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* enter_request(PyObject* self, PyObject* /*unused*/) {
  MarkedRequest& marked = as_marked(self);
  if (marked.request.is_open() && marked.context_token == nullptr) {
    marked.context_token = PyContextVar_Set(current_request, self);
    if (marked.context_token == nullptr) return nullptr;
  }
  return Py_NewRef(self);
}

PyObject* exit_request(PyObject* self, PyObject* arguments) {
  MarkedRequest& marked = as_marked(self);
  const bool raised = PyTuple_GET_SIZE(arguments) != 0 && PyTuple_GET_ITEM(arguments, 0) != Py_None;
  marked.request.end(name_of(marked), raised);
  // A generator may be closed in another context than it began in.
  const Reference token(std::exchange(marked.context_token, nullptr));
  if (token && PyContextVar_Reset(current_request, token.get()) != 0) PyErr_Clear();
  Py_RETURN_NONE;
}

PyObject* start_request(PyObject* self, PyObject* /*unused*/) {
  if (OpenRequest& request = as_marked(self).request; request.is_open())
    request.schedule(tw_ticks());
  Py_RETURN_NONE;
}

PyObject* add_token(PyObject* self, PyObject* arguments) {
  std::int64_t count = 1;
  if (PyArg_ParseTuple(arguments, "|O&:token", read_count, &count) == 0) return nullptr;
  if (OpenRequest& request = as_marked(self).request; request.is_open() && count != 0) {
    // The job's own count replaces that of a `generate` inside the request.
    if (!std::exchange(request.has_marked_tokens, true)) request.forget_tokens();
    request.add_tokens(count, tw_ticks());
  }
  Py_RETURN_NONE;
}

PyObject* finish_request(PyObject* self, PyObject* /*unused*/) {
  MarkedRequest& marked = as_marked(self);
  marked.request.end(name_of(marked), false);
  Py_RETURN_NONE;
}

}  // namespace

void OpenRequest::begin(tw_request_source source, std::string_view name, std::int64_t earlier_ns) {
  static std::atomic<std::uint64_t> last_id = 0;
  epoch_ = tw_epoch();
  if (epoch_ == 0) return;
  record.id = ++last_id;
  record.source = source;
  record.earlier_ns = earlier_ns;
  record.start = tw_ticks();
  tw_note_request(record, as_text(name));
}

bool OpenRequest::is_open() const { return epoch_ != 0 && epoch_ == tw_epoch(); }

void OpenRequest::schedule(std::uint64_t now) {
  if (record.scheduled != 0) return;
  record.scheduled = now;
  work_here();
}

void OpenRequest::work_here() { record.tid = static_cast<std::uint32_t>(syscall(SYS_gettid)); }

void OpenRequest::add_tokens(std::int64_t count, std::uint64_t now) {
  constexpr std::int64_t kMostTokens = std::int64_t{1} << 40U;
  if (record.first_token == 0) record.first_token = now;
  if (record.tid == 0) work_here();
  record.last_token = now;
  const std::int64_t before = std::max<std::int64_t>(0, record.output_tokens);
  record.output_tokens = before + std::min(count, kMostTokens - before);
}

void OpenRequest::forget_tokens() {
  record.first_token = record.last_token = 0;
  record.output_tokens = TW_UNKNOWN_COUNT;
  record.sequences = 1;
}

void OpenRequest::end(std::string_view name, bool failed) {
  if (!is_open()) return;
  epoch_ = 0;
  record.end = tw_ticks();
  record.state = failed ? TW_FAILED : TW_FINISHED;
  tw_note_request(record, as_text(name));
}

bool define_requests(PyObject* module) {
  static std::array methods = {
      PyMethodDef{"__enter__", enter_request, METH_NOARGS},
      PyMethodDef{"__exit__", exit_request, METH_VARARGS},
      PyMethodDef{"start", start_request, METH_NOARGS},
      PyMethodDef{"token", add_token, METH_VARARGS},
      PyMethodDef{"finish", finish_request, METH_NOARGS},
      PyMethodDef{},
  };
  static std::array slots = {
      PyType_Slot{Py_tp_new, reinterpret_cast<void*>(new_request)},
      PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(free_request)},
      PyType_Slot{Py_tp_methods, methods.data()},
      PyType_Slot{},
  };
  static PyType_Spec spec{"tracewick._recorder.Request", sizeof(MarkedRequest), 0,
                          Py_TPFLAGS_DEFAULT, slots.data()};
  watch_transformers();
  watch_vllm();
  current_request = PyContextVar_New("tracewick.request", nullptr);
  const Reference type(current_request == nullptr ? nullptr : PyType_FromSpec(&spec));
  return type && PyModule_AddObjectRef(module, "Request", type.get()) == 0;
}

OpenRequest* marked_request() {
  PyObject* found = nullptr;
  if (PyContextVar_Get(current_request, nullptr, &found) != 0) PyErr_Clear();
  const Reference held(found);
  return held && as_marked(found).request.is_open() ? &as_marked(found).request : nullptr;
}

std::optional<std::int64_t> as_count(PyObject* number) {
  if (number == nullptr || !PyLong_Check(number)) return std::nullopt;
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
  return value < 0 ? std::nullopt : std::optional(value);
}

}  // namespace tracewick::cpython
