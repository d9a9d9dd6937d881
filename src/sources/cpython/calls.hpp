#pragma once

// Turns the start and end of a Python frame into records, whichever hook reported them.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "recorder/api.h"
#include "sources/cpython/folding.hpp"
#include "sources/cpython/frames.hpp"

namespace tracewick::cpython {

struct Watch;

enum class Outcome : std::uint8_t {
  kDone,
  kUnwanted,  ///< This code is not recorded, so its events may be switched off.
  kRaised,    ///< An exception is set, and belongs to the job.
};

/// Code under `own_folder` is never recorded. False if no slot on code objects is left.
/// Without `records_calls`, only watches see frames.
bool prepare_calls(std::string own_folder, bool records_calls);

namespace detail {
extern Py_ssize_t code_slot;
/// Set in the slot of watched, ignored or our own code. The other bits then point to a `Meaning`.
inline constexpr std::uintptr_t kSpecial = 1;

#ifdef Py_GIL_DISABLED
/// Another thread may be moving the code's slots, so each thread keeps copies.
void* slot_of(PyCodeObject* code);
#else
inline void* slot_of(PyCodeObject* code) {
#if PY_VERSION_HEX < 0x030F0000
  // What PyUnstable_Code_GetExtra does in these versions, without the call: a count, then slots.
  void* const* const extra = static_cast<void* const*>(code->co_extra);
  const bool present =
      extra != nullptr && code_slot < *static_cast<const Py_ssize_t*>(code->co_extra);
  return present ? extra[1 + code_slot] : nullptr;
#else
  void* slot = nullptr;
  PyUnstable_Code_GetExtra(reinterpret_cast<PyObject*>(code), code_slot, &slot);
  return slot;
#endif
}
#endif
[[gnu::noinline]] Outcome enter_unusual(PyCodeObject* code) noexcept;
[[gnu::noinline]] Outcome leave_unusual(PyCodeObject* code, bool raised) noexcept;
inline Outcome pass_over(PyCodeObject* code) {
  return is_compiler_code(code) ? Outcome::kUnwanted : Outcome::kDone;
}
}  // namespace detail

/// Null unless the code is known, and neither watched nor our own.
inline tw_name* plain_name(PyCodeObject* code) {
  void* const slot = detail::slot_of(code);
  const bool is_special = (reinterpret_cast<std::uintptr_t>(slot) & detail::kSpecial) != 0;
  return is_special ? nullptr : static_cast<tw_name*>(slot);
}

/// The fast paths, which call nothing. If they return false, use `enter_frame` or `leave_frame`.
inline bool try_enter_frame(PyCodeObject* code) {
  tw_name* const name = plain_name(code);
  if (name == nullptr || detail::folded_threads != 0) [[unlikely]] {
    return false;
  }
  return tw_try_enter(name, code);
}
inline bool try_leave_frame(PyCodeObject* code) {
  return detail::folded_threads == 0 && tw_try_leave(code);
}

/// The name is kept on the code object, because addresses of freed code get reused.
inline Outcome enter_frame(PyCodeObject* code) {
  // While any thread is folded, skip the compiler's code on all threads: its return event may be
  // switched off before it comes.
  if (is_folded() || (detail::folded_threads != 0 && is_compiler_code(code))) [[unlikely]] {
    return detail::pass_over(code);
  }
  tw_name* const name = plain_name(code);
  if (name == nullptr) return detail::enter_unusual(code);
  return tw_enter(name, code) ? Outcome::kDone : Outcome::kUnwanted;
}

inline Outcome leave_frame(PyCodeObject* code, bool raised) {
  if (is_folded()) [[unlikely]] {
    return detail::pass_over(code);
  }
  return tw_leave_innermost(code) ? Outcome::kDone : detail::leave_unusual(code, raised);
}

/// Replace `enter_frame` and `leave_frame` while calls are not recorded.
Outcome enter_unrecorded(PyCodeObject* code) noexcept;
Outcome leave_unrecorded(PyCodeObject* code, bool raised) noexcept;
/// Whether the thread's innermost slice is a call of `code`.
bool is_innermost(PyCodeObject* code) noexcept;
/// From now on `code` is not recorded, nor its lambdas and comprehensions, nor copies of them.
void ignore(PyCodeObject* code);

/// Records the frames that this thread is already in, unless that was done. True if it did so now.
bool adopt_running_frames();
/// Ends, or adopts, the frames that `caller` has called and that still run.
void leave_frames_under(PyFrameObject* caller);
void adopt_frames_under(PyFrameObject* caller);
struct OpenCall {
  tw_name* name;
  const void* key;
};
/// Ends the frame's slice if that is the innermost, and returns what `tw_adopt` needs to resume it.
std::optional<OpenCall> interrupt_frame(PyFrameObject* frame);
/// Innermost first, up to but without `caller`, which may be null.
std::vector<Reference> frames_under(const PyFrameObject* caller);
bool is_recorded(PyCodeObject* code) noexcept;
/// For our own code and ignored code. It needs no GIL.
bool is_never_recorded(const std::string& file, int line, const std::string& function);
/// These two may return null. `frame` runs `code`, or is null for the current frame.
tw_name* name_of_code(PyCodeObject* code, PyFrameObject* frame = nullptr) noexcept;
Watch* watch_of(PyCodeObject* code) noexcept;
/// The code of a watched call's key, or null for any other key.
const PyCodeObject* watched_code(const void* key);
/// Has `code` recorded as the calibration's empty call, whatever the filters say.
void record_as_calibration(PyCodeObject* code);

}  // namespace tracewick::cpython
