#include "sources/cpython/extras.hpp"

#include <algorithm>
#include <atomic>
#include <new>
#include <utility>

#include "recorder/budgeting.hpp"
#include "recorder/notes.hpp"
#include "sources/cpython/frames.hpp"
#include "sources/cpython/messages.hpp"
#include "sources/cpython/module_names.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/pausing.hpp"
#include "sources/cpython/source_files.hpp"
#include "sources/cpython/tasks.hpp"
#include "sources/cpython/value_text.hpp"
#include "sources/cpython/watched_values.hpp"

namespace tracewick::cpython {
namespace {

constexpr std::size_t kEnoughArgumentBytes = 2000;
constexpr Py_ssize_t kLongestMessage = 500;

// A code object's slot holds these trait bits, below the number of the `Choice` that set them.
constexpr std::uintptr_t kCallsModule = 1;
constexpr std::uintptr_t kHandlesLogRecord = 2;
constexpr std::uintptr_t kHasWatchedValues = 4;
constexpr unsigned kTraitBits = 3;

struct Choice {
  Extras extras;
  std::uintptr_t number = 0;
};

/// Never destroyed: another thread may still be reading an earlier one.
std::atomic<const Choice*> choice = nullptr;
std::atomic<Py_ssize_t> traits_slot = -1;

/// Only compared, never dereferenced.
thread_local const PyObject* noted_exception = nullptr;

std::uintptr_t find_traits(PyCodeObject* code) {
  const Extras& wanted = extras();
  const std::string file = utf8(code->co_filename);
  const std::string function = utf8(code->co_name);
  if (!wanted.source_folder.empty() && !wanted.annotations_only && is_recorded(code)) {
    keep_source(code, wanted.source_folder);
  }
  std::uintptr_t traits = has_watched_values(code) ? kHasWatchedValues : 0;
  if (wanted.modules && is_module_call(code)) traits |= kCallsModule;
  if (wanted.logging && function == "callHandlers" && file.ends_with("/logging/__init__.py")) {
    traits |= kHandlesLogRecord;
  }
  return traits;
}

std::uintptr_t traits_of(PyCodeObject* code) {
  auto* const object = reinterpret_cast<PyObject*>(code);
  const std::uintptr_t number = choice.load()->number;
  void* slot = nullptr;
  {
    const Exclusive exclusive;
    PyUnstable_Code_GetExtra(object, traits_slot, &slot);
  }
  const auto known = reinterpret_cast<std::uintptr_t>(slot);
  if (known >> kTraitBits == number) return known & ((1U << kTraitBits) - 1);
  const std::uintptr_t traits = find_traits(code);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the slot holds a number.
  slot = reinterpret_cast<void*>((number << kTraitBits) | traits);
  const Exclusive exclusive;
  if (!set_code_extra(code, traits_slot, slot)) PyErr_Clear();
  return traits;
}

void note_arguments(PyCodeObject* code) {
  constexpr Py_ssize_t kLongestParameterName = 80;
  const int count = code->co_argcount + code->co_kwonlyargcount +
                    ((code->co_flags & CO_VARARGS) != 0 ? 1 : 0) +
                    ((code->co_flags & CO_VARKEYWORDS) != 0 ? 1 : 0);
  PyFrameObject* const frame = count == 0 ? nullptr : PyEval_GetFrame();
  if (frame == nullptr) return;
  const Reference names = variable_names(code);
  NoteList notes;
  for (int at = 0; at < count; ++at) {
    if (notes.bytes().size() >= kEnoughArgumentBytes) {
      notes.add("args_left_out", std::to_string(count - at));
      break;
    }
    // The prefix keeps a parameter such as `device` apart from the keys that readers look for.
    notes.add("arg_" + clipped(PyTuple_GET_ITEM(names.get(), at), kLongestParameterName),
              describe_value(variable_at(frame, at).get()));
  }
  tw_note_slice(as_text(notes.bytes()));
}

void note_result(Ending how, PyObject* result) {
  NoteList notes;
  if (how == Ending::kReturn) {
    notes.add("returns", describe_value(result));
  } else {
    notes.add("raised", result == nullptr ? "an exception" : class_name(result));
  }
  tw_note_slice(as_text(notes.bytes()));
}

/// Built from the exception's `args`, since `__str__` would run the job's code.
std::string message_of(PyObject* exception) {
  PyObject* const given = reinterpret_cast<PyBaseExceptionObject*>(exception)->args;
  if (given == nullptr || PyTuple_GET_SIZE(given) == 0) return {};
  if (PyTuple_GET_SIZE(given) > 1) return describe_value(given);
  PyObject* const only = PyTuple_GET_ITEM(given, 0);
  return PyUnicode_Check(only) ? clipped(only, kLongestMessage) : describe_value(only);
}

bool is_control_flow(PyObject* exception) {
  return PyErr_GivenExceptionMatches(exception, PyExc_StopIteration) != 0 ||
         PyErr_GivenExceptionMatches(exception, PyExc_StopAsyncIteration) != 0 ||
         PyErr_GivenExceptionMatches(exception, PyExc_GeneratorExit) != 0;
}

bool is_paused_now() { return tw_pause_turns() % 2 != 0; }

/// Keeps events on for code that is not recorded itself but has traits.
Outcome kept_on(Outcome outcome, std::uintptr_t traits) {
  return outcome == Outcome::kUnwanted && traits != 0 && !is_paused_now() ? Outcome::kDone
                                                                          : outcome;
}

/// Charges the time spent on an extra to its function, which a budget may then mute.
class Charge {
 public:
  explicit Charge(PyCodeObject* code)
      : name_(extras().has_budget ? name_of_code(code) : nullptr),
        start_(name_ != nullptr && !tw_is_muted(name_) ? tw_ticks() : 0) {}
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() {
    if (start_ != 0) tw_charge_function(name_, tw_ticks() - start_);
  }

  /// Drops the traits of a function that is over budget. Log records have a budget of their own.
  [[nodiscard]] std::uintptr_t affordable(std::uintptr_t traits) const {
    return name_ != nullptr && tw_is_over_budget(name_) ? traits & kHandlesLogRecord : traits;
  }

 private:
  tw_name* name_;
  std::uint64_t start_;
};

template <typename Work>
void attempt(const Work& work) noexcept {
  try {
    work();
  } catch (const std::bad_alloc&) {
    tw_count_loss("no_space", 1);
  }
}

}  // namespace

bool set_extras(Extras extras) {
  if (extras.need_hooks() && traits_slot < 0) {
    traits_slot = PyUnstable_Eval_RequestCodeExtraIndex(nullptr);
    if (traits_slot < 0) return false;
  }
  set_watched_values(extras.watched);
  const Choice* const last = choice;
  choice = new Choice{std::move(extras), last == nullptr ? 1 : last->number + 1};
  return true;
}

const Extras& extras() {
  static const Extras& none = *new Extras;
  const Choice* const current = choice;
  return current == nullptr ? none : current->extras;
}

Outcome enter_with_extras(PyCodeObject* code, Beginning how) noexcept {
  if (is_folded()) return detail::pass_over(code);
  const Extras& wanted = extras();
  const Outcome outcome = wanted.annotations_only ? enter_unrecorded(code) : enter_frame(code);
  if (outcome == Outcome::kRaised) return outcome;
  // Do not cache traits during a pause, when no code counts as recorded.
  if (outcome == Outcome::kUnwanted && is_paused_now()) return outcome;
  std::uintptr_t traits = 0;
  attempt([&] {
    const std::uintptr_t all_traits = traits_of(code);
    const Charge charge(code);
    traits = charge.affordable(all_traits);
    const bool has_arguments = wanted.arguments && how == Beginning::kCall;
    const bool may_be_task = wanted.tasks && (code->co_flags & CO_COROUTINE) != 0;
    if ((has_arguments || may_be_task) && is_innermost(code)) {
      if (has_arguments) note_arguments(code);
      if (may_be_task) enter_coroutine(PyEval_GetFrame());
    }
    if ((traits & kCallsModule) != 0) enter_module(PyEval_GetFrame());
  });
  return kept_on(outcome, traits);
}

Outcome leave_with_extras(PyCodeObject* code, Ending how, PyObject* result) noexcept {
  if (is_folded()) return detail::pass_over(code);
  const Extras& wanted = extras();
  std::uintptr_t traits = 0;
  attempt([&] {
    if (wanted.tasks && (code->co_flags & CO_COROUTINE) != 0) leave_coroutine(PyEval_GetFrame());
    if (is_paused()) return;
    traits = traits_of(code);
    if ((traits & kCallsModule) != 0) leave_module(PyEval_GetFrame());
    if ((traits & kHandlesLogRecord) != 0) note_log_record(PyEval_GetFrame());
    const Charge charge(code);
    traits = charge.affordable(traits);
    if ((traits & kHasWatchedValues) != 0 && how != Ending::kException) {
      sample_at_return(PyEval_GetFrame());
    }
    const bool is_wanted =
        how == Ending::kReturn ? wanted.returns : how == Ending::kException && wanted.exceptions;
    if (is_wanted && is_innermost(code)) note_result(how, result);
  });
  const bool raised = how == Ending::kException;
  const bool is_unrecorded = wanted.annotations_only;
  return kept_on(is_unrecorded ? leave_unrecorded(code, raised) : leave_frame(code, raised),
                 traits);
}

void note_exception(PyCodeObject* code, PyObject* exception, PyObject* traceback) noexcept {
  if (!PyExceptionInstance_Check(exception) || is_control_flow(exception)) return;
  const bool is_new = traceback == nullptr || !PyTraceBack_Check(traceback) ||
                      reinterpret_cast<PyTracebackObject*>(traceback)->tb_next == nullptr;
  if (is_new) noted_exception = nullptr;
  if (exception == noted_exception || is_folded() || !is_recorded(code)) return;
  noted_exception = exception;
  const MessagePermit permit;
  if (!permit) return;
  attempt([&] {
    PyFrameObject* const frame = PyEval_GetFrame();
    const int line = frame == nullptr ? 0 : PyFrame_GetLineNumber(frame);
    NoteList notes;
    notes.add("message", message_of(exception));
    notes.add("where", clipped(code->co_filename, kLongestMessage) + ":" + std::to_string(line));
    add_message("raise " + std::string(class_name(exception)), notes);
  });
}

}  // namespace tracewick::cpython
