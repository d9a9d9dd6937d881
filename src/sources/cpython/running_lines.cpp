#include "sources/cpython/running_lines.hpp"

#include <Python.h>
#include <frameobject.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sources/cpython/line_table.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/own_memory.hpp"
#include "sources/cpython/sampled_names.hpp"

namespace tracewick::cpython {
namespace {

constexpr std::size_t kMostFramesWalked = 1024;
constexpr Py_ssize_t kMostLineTableBytes = 1 << 18;
/// Both a key and the interpreter use the low bits of a code object's address as flags.
constexpr Address kTagBits = 3;

/// Offsets in a frame. From 3.11 on, the header that declares it is private and not portable C++.
struct FrameLayout {
  std::size_t code;
  std::size_t previous;
  std::size_t instruction;
};
constexpr std::size_t kWord = sizeof(void*);
#if PY_VERSION_HEX >= 0x030C0000
constexpr FrameLayout kFrame{0, kWord, 7 * kWord};
#elif PY_VERSION_HEX >= 0x030B0000
constexpr FrameLayout kFrame{4 * kWord, 6 * kWord, 7 * kWord};
#else
constexpr FrameLayout kFrame{offsetof(PyFrameObject, f_code), offsetof(PyFrameObject, f_back),
                             offsetof(PyFrameObject, f_lasti)};
#endif

/// A thread's own frames stay as they are while it is in a call, with or without the GIL.
struct OwnFrames {
  template <typename Value = Address>
  static Value at(Address address) {
    return *reinterpret_cast<const Value*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
};

Address innermost_frame_of(auto&& memory, Address thread) {
#if PY_VERSION_HEX >= 0x030D0000
  return memory.at(thread + offsetof(PyThreadState, current_frame));
#elif PY_VERSION_HEX >= 0x030B0000
  return memory.at(memory.at(thread + offsetof(PyThreadState, cframe)) +
                   offsetof(_PyCFrame, current_frame));
#else
  return memory.at(thread + offsetof(PyThreadState, frame));
#endif
}

using Instruction = std::conditional_t<(PY_VERSION_HEX >= 0x030B0000), Address, std::uint32_t>;

/// The frame's offset in its bytecode, in bytes. A garbage value lies beyond the line table.
std::size_t instruction_of(OwnMemory& memory, Address frame, [[maybe_unused]] Address code) {
#if PY_VERSION_HEX >= 0x030B0000
  return memory.at(frame + kFrame.instruction) - (code + offsetof(PyCodeObject, co_code_adaptive));
#else
  return 2 * static_cast<std::size_t>(memory.at<int>(frame + kFrame.instruction));
#endif
}

std::uint32_t line_in(OwnMemory& memory, Address frame, Address code) {
  const Address table = memory.at(code + offsetof(PyCodeObject, co_linetable));
  const auto size = memory.at<Py_ssize_t>(table + offsetof(PyVarObject, ob_size));
  if (size <= 0 || size > kMostLineTableBytes) return 0;
  std::vector<std::uint8_t> bytes(size);
  if (!memory.copy(table + offsetof(PyBytesObject, ob_sval), bytes.data(), bytes.size())) return 0;
  return line_at(bytes, memory.at<int>(code + offsetof(PyCodeObject, co_firstlineno)),
                 instruction_of(memory, frame, code));
}

/// Whether a frame without a caller is really the outermost, and has not just returned.
bool is_outermost([[maybe_unused]] OwnMemory& memory, [[maybe_unused]] Address frame,
                  [[maybe_unused]] bool has_name) {
#if PY_VERSION_HEX >= 0x030C0000
  return !has_name;  // The interpreter begins with a frame of its own.
#elif PY_VERSION_HEX >= 0x030B0000
  return has_name;
#else
  return memory.at<PyFrameState>(frame + offsetof(PyFrameObject, f_state)) == FRAME_EXECUTING;
#endif
}

}  // namespace

bool find_running_lines(const void* thread, const void* const* keys, std::uint32_t* lines,
                        std::size_t count) {
  std::fill_n(lines, count, 0);
  if (thread == nullptr || count == 0) return true;
  OwnMemory memory;
  Address frame = innermost_frame_of(memory, reinterpret_cast<Address>(thread));
  std::size_t next = 0;
  for (std::size_t walked = 0; frame != 0 && next < count && walked < kMostFramesWalked; ++walked) {
    const Address code = memory.at(frame + kFrame.code) & ~kTagBits;
    // The innermost calls may have returned since the keys were taken.
    for (std::size_t at = next; at < count; ++at) {
      if ((reinterpret_cast<Address>(keys[at]) & ~kTagBits) != code) continue;
      lines[at] = line_in(memory, frame, code);
      next = at + 1;
      break;
    }
    frame = memory.at(frame + kFrame.previous);
  }
  return memory.is_allowed();
}

bool read_running_stack(const void* thread, std::vector<tw_frame>& frames) {
  frames.clear();
  if (thread == nullptr) return true;
  OwnMemory memory;
  Address frame = innermost_frame_of(memory, reinterpret_cast<Address>(thread));
  Address last_code = 0;
  tw_name* name = nullptr;
  for (std::size_t walked = 0; frame != 0 && walked < kMostFramesWalked; ++walked) {
    const Address code = memory.at(frame + kFrame.code) & ~kTagBits;
    if (std::exchange(last_code, code) != code) name = sampled_name(memory, code);
    if (name != nullptr) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared.
      frames.push_back({name, reinterpret_cast<const void*>(code), frame,
                        memory.at<Instruction>(frame + kFrame.instruction)});
    }
    const Address caller = memory.at(frame + kFrame.previous);
    if (caller == 0) return is_outermost(memory, frame, name != nullptr);
    frame = caller;
  }
  return true;
}

std::uint64_t own_position() {
  const auto thread = reinterpret_cast<Address>(PyGILState_GetThisThreadState());
  std::uint64_t hash = 0;
  for (Address frame = thread == 0 ? 0 : innermost_frame_of(OwnFrames(), thread); frame != 0;
       frame = OwnFrames::at(frame + kFrame.previous)) {
    hash = std::rotl(hash, 11) + OwnFrames::at<Instruction>(frame + kFrame.instruction);
  }
  return hash;
}

Reference first_argument() {
#if PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030E0000
  // Asking for the frame's object would make one.
  constexpr std::size_t kVariables = 9 * kWord;
  const Address frame =
      innermost_frame_of(OwnFrames(), reinterpret_cast<Address>(PyThreadState_Get()));
  auto* const value = frame == 0 ? nullptr : OwnFrames::at<PyObject*>(frame + kVariables);
  return share(value != nullptr && PyCell_Check(value) ? PyCell_GET(value) : value);
#else
  PyFrameObject* const frame = PyEval_GetFrame();
  return frame == nullptr ? nullptr : variable_at(frame, 0);
#endif
}

bool holds_gil(const void* thread) {
  if (thread == nullptr) return false;
#if PY_VERSION_HEX >= 0x030C0000
  decltype(PyThreadState::_status) status{};
  return OwnMemory().copy(reinterpret_cast<Address>(thread) + offsetof(PyThreadState, _status),
                          &status, sizeof status) &&
         status.active != 0;
#else
  return _PyThreadState_UncheckedGet() == thread;
#endif
}

}  // namespace tracewick::cpython
