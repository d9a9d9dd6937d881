#pragma once

// What can be recorded on request. The hooks call these in place of `enter_frame` and
// `leave_frame` only if something is requested, so the usual recording pays nothing for them.

#include <cstdint>
#include <string>
#include <vector>

#include "sources/cpython/calls.hpp"

namespace tracewick::cpython {

struct Extras {
  bool arguments = false;
  bool returns = false;
  bool exceptions = false;
  bool tasks = false;
  bool logging = false;
  bool modules = false;
  bool annotations_only = false;
  bool has_budget = false;
  std::string source_folder;  ///< Where to copy source files; empty for nowhere.
  std::vector<std::string> watched;

  [[nodiscard]] bool need_any_frame() const {
    return arguments || returns || exceptions || tasks || logging || modules ||
           !source_folder.empty() || !watched.empty();
  }
  [[nodiscard]] bool need_hooks() const { return annotations_only || need_any_frame(); }
};

/// For each recording, before its hooks are installed. False if no slot on code objects is left.
bool set_extras(Extras extras);
const Extras& extras();

enum class Beginning : std::uint8_t { kCall, kResumption };
enum class Ending : std::uint8_t { kReturn, kYield, kException };

Outcome enter_with_extras(PyCodeObject* code, Beginning how) noexcept;
/// `result` is the returned value or the exception. The profile hook gives no exception.
Outcome leave_with_extras(PyCodeObject* code, Ending how, PyObject* result) noexcept;
/// For each frame that the exception reaches, with its traceback up to there.
void note_exception(PyCodeObject* code, PyObject* exception, PyObject* traceback) noexcept;

}  // namespace tracewick::cpython
