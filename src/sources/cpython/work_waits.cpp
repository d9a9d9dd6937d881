#include "sources/cpython/work_waits.hpp"

#include <array>
#include <cstddef>
#include <string_view>

#include "recorder/api.h"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/extras.hpp"
#include "sources/cpython/interception.hpp"

namespace tracewick::cpython {
namespace {

struct WaitMethod {
  Interception interception;
  tw_name* name = nullptr;
};
std::array<WaitMethod, 2> wait_methods;

template <std::size_t kIndex>
PyObject* recorded_wait(PyObject* /*function*/, PyObject* const* arguments, std::size_t count,
                        PyObject* keywords) {
  WaitMethod& method = wait_methods[kIndex];
  if (!extras().annotations_only) tw_enter(method.name, &method);
  Reference result = method.interception.pass_on(arguments, count, keywords);
  tw_leave_innermost(&method);
  return result.release();
}

template <std::size_t kIndex>
void record_wait(PyObject* type, std::string_view name) {
  const Reference found = checked(PyObject_GetAttrString(type, "wait"));
  PyObject* const function = found && PyInstanceMethod_Check(found.get())
                                 ? PyInstanceMethod_GET_FUNCTION(found.get())
                                 : found.get();
  if (function == nullptr || !PyCFunction_CheckExact(function)) return;
  WaitMethod& method = wait_methods[kIndex];
  method.name = tw_intern(TW_C_CALL, as_text(name), {}, 0);
  // `tw_is_muted` writes the name to the file, which tells the reader that all waits are recorded.
  if (method.interception.install(*reinterpret_cast<PyCFunctionObject*>(function),
                                  recorded_wait<kIndex>)) {
    tw_is_muted(method.name);
  }
}

}  // namespace

void record_waits(PyObject* work_class, PyObject* future_class) {
  record_wait<0>(work_class, "Work.wait");
  record_wait<1>(future_class, "Future.wait");
}

}  // namespace tracewick::cpython
