#include "sources/cpython/folding.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "recorder/api.h"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/frames.hpp"
#include "sources/cpython/hooks.hpp"

namespace tracewick::cpython {

Shared<int> detail::folded_threads = 0;

namespace {

/// The recording in which this thread is folded, or 0.
thread_local std::uint32_t folded_epoch = 0;

Py_ssize_t compiler_slot = -1;

std::vector<std::string>& compiler_folders() {
  static auto& folders = *new std::vector<std::string>;
  return folders;
}

tw_name* slice_name() {
  static tw_name* const name =
      tw_intern(TW_COMPILE, as_text(std::string_view("torch.compile")), {}, 0);
  return name;
}

}  // namespace

bool detail::is_this_thread_folded() { return folded_epoch != 0 && folded_epoch == tw_epoch(); }

void fold(PyFrameObject* caller) {
  if (tw_epoch() == 0 || folded_epoch != 0) return;
  adopt_running_frames();
  leave_frames_under(caller);
  tw_enter(slice_name(), slice_name());
  tw_hide_operators(true);
  folded_epoch = tw_epoch();
  ++detail::folded_threads;
  set_thread_folded(true);
}

void unfold(PyFrameObject* caller) {
  if (folded_epoch == 0) return;
  --detail::folded_threads;
  // After a fork or a stop, the slice belongs to another recording.
  if (std::exchange(folded_epoch, 0) == tw_epoch()) {
    tw_hide_operators(false);
    tw_leave(slice_name());
    if (detail::folded_threads == 0) adopt_frames_under(caller);
  }
  set_thread_folded(false);
}

std::uint32_t exchange_fold(std::uint32_t fold) {
  const bool was_folded = is_folded();
  const std::uint32_t before = std::exchange(folded_epoch, fold);
  if (is_folded() != was_folded) {
    tw_hide_operators(!was_folded);
    set_thread_folded(!was_folded);
  }
  return before;
}

void prepare_folding() {
  if (compiler_slot < 0) compiler_slot = PyUnstable_Eval_RequestCodeExtraIndex(nullptr);
}

void set_compiler_folders(std::vector<std::string> folders) {
  compiler_folders() = std::move(folders);
}

bool is_compiler_code(PyCodeObject* code) noexcept {
  static std::array<bool, 2> answers = {false, true};
  if (compiler_slot < 0) return false;
  auto* const object = reinterpret_cast<PyObject*>(code);
  const Exclusive exclusive;
  void* known = nullptr;
  PyUnstable_Code_GetExtra(object, compiler_slot, &known);
  if (known != nullptr) return *static_cast<bool*>(known);

  const char* const path = PyUnicode_AsUTF8(code->co_filename);
  const std::string_view file = path == nullptr ? "" : path;
  const bool found = std::ranges::any_of(compiler_folders(), [file](const std::string& folder) {
    return file.find(folder) != std::string_view::npos;
  });
  set_code_extra(code, compiler_slot, &answers[found ? 1 : 0]);
  PyErr_Clear();
  return found;
}

}  // namespace tracewick::cpython
