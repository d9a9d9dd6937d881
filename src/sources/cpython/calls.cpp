#include "sources/cpython/calls.hpp"

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <new>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "recorder/notes.hpp"
#include "recorder/sampling.hpp"
#include "sources/cpython/greenlets.hpp"
#include "sources/cpython/module_names.hpp"
#include "sources/cpython/watches.hpp"
#include "trace/spellings.hpp"

namespace tracewick::cpython {

Py_ssize_t detail::code_slot = -1;

namespace {

using detail::kSpecial;

/// What a code object's slot says.
struct Meaning {
  tw_name* name = nullptr;  ///< Null for our own code, and for ignored code.
  Watch* watch = nullptr;
};

/// Identifies code. Unlike the address, it is the same for the copy that torch.compile runs.
using Definition = std::tuple<std::string, int, std::string>;

Definition definition_of(const PyCodeObject* code) {
  return {utf8(code->co_filename), code->co_firstlineno, utf8(code->co_name)};
}

struct State {
  std::string own_folder;
  Meaning own_code;
  std::deque<Meaning> watched;
  std::atomic<bool> records_calls = true;
  std::mutex mutex;  ///< Guards `ignored`. Never held while Python runs.
  std::set<Definition> ignored;
};

/// Never destroyed: code objects point into it until the process ends.
State& state() {
  static State& instance = *new State;
  return instance;
}

/// The recorder asks for a thread's callers when a frame starts; that frame is not one of them.
thread_local bool innermost_is_starting = true;

PyFrameObject* as_frame(const Reference& frame) {
  return reinterpret_cast<PyFrameObject*>(frame.get());
}

void* special(Meaning& meaning) { return reinterpret_cast<char*>(&meaning) + kSpecial; }

void* describe(PyCodeObject* code, PyFrameObject* frame) {
  const std::string file = utf8(code->co_filename);
  if (is_never_recorded(file, code->co_firstlineno, utf8(code->co_name)))
    return special(state().own_code);
  tw_name* const name = tw_intern(TW_PYTHON_CALL, as_text(qualified_name(code, frame)),
                                  as_text(file), code->co_firstlineno);
  Watch* const watch = find_watch(file, utf8(code->co_name));
  const Exclusive exclusive;
  return watch == nullptr ? name : special(state().watched.emplace_back(Meaning{name, watch}));
}

void set_slot(PyCodeObject* code, void* slot) {
  const Exclusive exclusive;
  if (!set_code_extra(code, detail::code_slot, slot)) {
    PyErr_Clear();  // Out of memory. The code is described again on its next call.
  }
}

Meaning meaning_of(PyCodeObject* code, PyFrameObject* frame = nullptr) noexcept {
  void* slot = detail::slot_of(code);
  if (slot == nullptr) {
    try {
      slot = describe(code, frame);
    } catch (const std::bad_alloc&) {
      tw_count_loss("names_dropped", 1);
      return {};
    }
    set_slot(code, slot);
  }
  if ((reinterpret_cast<std::uintptr_t>(slot) & kSpecial) == 0)
    return {static_cast<tw_name*>(slot)};
  return *reinterpret_cast<Meaning*>(static_cast<char*>(slot) - kSpecial);
}

/// A watched frame's key differs from its code's address, so that its end misses the fast path.
const void* key_of(const PyCodeObject* code, const Meaning& meaning) {
  return reinterpret_cast<const char*>(code) + (meaning.watch == nullptr ? 0 : kSpecial);
}

void adopt(std::vector<Reference> frames) {
  for (; !frames.empty(); frames.pop_back()) {
    PyFrameObject* const frame = as_frame(frames.back());
    PyCodeObject* const code = code_of(frame);
    const Meaning meaning = meaning_of(code, frame);
    if (meaning.name != nullptr && state().records_calls)
      tw_adopt(meaning.name, key_of(code, meaning));
    if (meaning.watch != nullptr) meaning.watch->adopted(frame);
  }
}

void provide_stack() {
  tw_set_interpreter_thread(PyThreadState_Get());
  std::vector<Reference> frames = frames_under(nullptr);
  if (innermost_is_starting && !frames.empty()) frames.erase(frames.begin());
  adopt(std::move(frames));
}

}  // namespace

#ifdef Py_GIL_DISABLED
void* detail::slot_of(PyCodeObject* code) {
  struct Copy {
    const PyCodeObject* code;
    std::uint32_t version;  // Differs when the address is reused.
    void* slot;
  };
  thread_local std::array<Copy, 1021> copies;
  Copy& copy = copies[reinterpret_cast<std::uintptr_t>(code) % copies.size()];
  if (copy.code != code || copy.version != code->co_version || copy.slot == nullptr) {
    const Exclusive exclusive;
    copy = {code, code->co_version, nullptr};
    PyUnstable_Code_GetExtra(reinterpret_cast<PyObject*>(code), code_slot, &copy.slot);
  }
  return copy.slot;
}
#endif

bool prepare_calls(std::string own_folder, bool records_calls) {
  state().records_calls = records_calls;
  state().own_folder = std::move(own_folder);
  if (detail::code_slot < 0) detail::code_slot = PyUnstable_Eval_RequestCodeExtraIndex(nullptr);
  prepare_folding();
  tw_set_stack_provider(provide_stack);
  return detail::code_slot >= 0;
}

Outcome detail::enter_unusual(PyCodeObject* code) noexcept {
  const Meaning meaning = meaning_of(code);
  if (meaning.name == nullptr) return Outcome::kUnwanted;
  if (meaning.watch == nullptr) {
    return tw_enter(meaning.name, code) ? Outcome::kDone : Outcome::kUnwanted;
  }
  tw_find_callers();
  if (!meaning.watch->entered()) return Outcome::kRaised;
  const auto enter = meaning.watch->kind == WatchKind::kModuleCall ? enter_module_call : tw_enter;
  const bool is_recorded = enter(meaning.name, key_of(code, meaning));
  return is_recorded || !meaning.watch->is_spent() ? Outcome::kDone : Outcome::kUnwanted;
}

Outcome detail::leave_unusual(PyCodeObject* code, bool raised) noexcept {
  const Meaning meaning = meaning_of(code);
  if (meaning.name == nullptr) return Outcome::kUnwanted;
  const bool is_needed = meaning.watch != nullptr && !meaning.watch->is_spent();
  // A muted call was not entered, and must not end an outer one from before the muting.
  if (!tw_is_muted(meaning.name)) {
    adopt_running_frames();
    tw_leave(key_of(code, meaning));
  } else if (!is_needed) {
    return Outcome::kUnwanted;
  }
  return meaning.watch == nullptr || meaning.watch->left(raised) ? Outcome::kDone
                                                                 : Outcome::kRaised;
}

Outcome enter_unrecorded(PyCodeObject* code) noexcept {
  Watch* const watch = meaning_of(code).watch;
  if (watch == nullptr) return Outcome::kUnwanted;
  follow_greenlets_on_thread();
  if (!watch->entered()) return Outcome::kRaised;
  return watch->is_spent() ? Outcome::kUnwanted : Outcome::kDone;
}

Outcome leave_unrecorded(PyCodeObject* code, bool raised) noexcept {
  Watch* const watch = meaning_of(code).watch;
  if (watch == nullptr || watch->is_spent()) return Outcome::kUnwanted;
  return watch->left(raised) ? Outcome::kDone : Outcome::kRaised;
}

bool is_innermost(PyCodeObject* code) noexcept {
  return tw_is_innermost(key_of(code, meaning_of(code)));
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the source nests.
void ignore(PyCodeObject* code) {
  {
    Definition definition = definition_of(code);
    const std::scoped_lock lock(state().mutex);
    state().ignored.insert(std::move(definition));
  }
  if (detail::code_slot >= 0) set_slot(code, special(state().own_code));
  for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(code->co_consts); ++at) {
    PyObject* const constant = PyTuple_GET_ITEM(code->co_consts, at);
    auto* const inner = reinterpret_cast<PyCodeObject*>(constant);
    if (PyCode_Check(constant) && utf8(inner->co_name).starts_with('<')) ignore(inner);
  }
}

bool adopt_running_frames() {
  innermost_is_starting = false;
  const bool were_unknown = tw_find_callers();
  innermost_is_starting = true;
  return were_unknown;
}

void leave_frames_under(PyFrameObject* caller) {
  for (const Reference& frame : frames_under(caller)) {
    PyCodeObject* const code = code_of(as_frame(frame));
    tw_leave_innermost(key_of(code, meaning_of(code, as_frame(frame))));
  }
}

void adopt_frames_under(PyFrameObject* caller) { adopt(frames_under(caller)); }

std::optional<OpenCall> interrupt_frame(PyFrameObject* frame) {
  PyCodeObject* const code = code_of(frame);
  const Meaning meaning = meaning_of(code, frame);
  const void* const key = key_of(code, meaning);
  if (!tw_leave_innermost(key)) return std::nullopt;
  return OpenCall{meaning.name, key};
}

std::vector<Reference> frames_under(const PyFrameObject* caller) {
  std::vector<Reference> frames;
  Reference frame = own(PyThreadState_GetFrame(PyThreadState_Get()));
  while (frame && as_frame(frame) != caller) {
    Reference next = own(PyFrame_GetBack(as_frame(frame)));
    if (!next) PyErr_Clear();  // It may have run out of memory.
    frames.push_back(std::exchange(frame, std::move(next)));
  }
  return frames;
}

bool is_recorded(PyCodeObject* code) noexcept {
  tw_name* const name = meaning_of(code).name;
  return name != nullptr && !tw_is_muted(name);
}

bool is_never_recorded(const std::string& file, int line, const std::string& function) {
  if (file.starts_with(state().own_folder)) return true;
  const std::scoped_lock lock(state().mutex);
  return state().ignored.contains({file, line, function});
}

tw_name* name_of_code(PyCodeObject* code, PyFrameObject* frame) noexcept {
  return meaning_of(code, frame).name;
}

Watch* watch_of(PyCodeObject* code) noexcept { return meaning_of(code).watch; }

const PyCodeObject* watched_code(const void* key) {
  if ((reinterpret_cast<std::uintptr_t>(key) & kSpecial) == 0) return nullptr;
  return reinterpret_cast<const PyCodeObject*>(static_cast<const char*>(key) - kSpecial);
}

void record_as_calibration(PyCodeObject* code) {
  set_slot(code, tw_intern(TW_TEXT, as_text(trace::spellings::kCalibratedCall), {}, 0));
}

}  // namespace tracewick::cpython
