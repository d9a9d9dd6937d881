#pragma once

// Functions of other libraries that mean something to us. They are recognised by file and name
// when first called, so nothing in those libraries is patched and no import is intercepted.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "recorder/api.h"
#include "sources/cpython/frames.hpp"

namespace tracewick::cpython {

enum class WatchKind : std::uint8_t {
  kNone,
  kDataWait,       ///< Shown inside a slice of its own, named by `label`.
  kOptimizerStep,  ///< Ends a step of the optimiser in `args[0]`.
  kScaledStep,     ///< Likewise for `optimizer`, though overflowing gradients skip the update.
  kNewOptimizer,   ///< Constructs the optimiser `self`.
  kBackward,       ///< Runs a backward pass.
  kLoopSign,       ///< Its first call is the latest moment at which step 0 can have begun.
  kModuleCall,     ///< A loop sign too, which may have a pass's batch in `args`.
  kImport,         ///< Imports the module `name`.
  kThreadBody,     ///< `self._name` names the thread.
  kRangePush,      ///< Begins a range named `msg`.
  kRangePop,
};

/// For a library whose support has its own file, such as vllm.cpp. Neither may run Python code.
struct NativeCallbacks {
  void (*enter)() = nullptr;
  void (*leave)(bool raised) = nullptr;
};

struct Watch {
  std::string file_ending;
  std::string function;
  WatchKind kind = WatchKind::kNone;
  tw_name* label = nullptr;
  /// Called with the frame. For rare calls only: they run Python.
  Reference on_enter;
  Reference on_return;
  Reference on_raise;
  NativeCallbacks native;
  /// `on_enter` is called at most this often.
  std::chrono::nanoseconds pause{0};
  std::chrono::nanoseconds resume_at{0};

  // These return false with an exception set if one must reach the job, like KeyboardInterrupt.
  bool entered() noexcept;
  bool left(bool raised) noexcept;
  /// True if only the first call matters, so that a filter or the budget may then switch it off.
  [[nodiscard]] bool is_spent() const { return is_loop_sign() && !on_enter && !on_return; }
  [[nodiscard]] bool is_loop_sign() const {
    return kind == WatchKind::kLoopSign || kind == WatchKind::kModuleCall;
  }
  void adopted(PyFrameObject* frame) const;
};

/// Finds or adds a watch. One added after its function was first recorded has no effect.
Watch& declare_watch(std::string_view file_ending, std::string_view function);
Watch* find_watch(std::string_view file, std::string_view function);
bool has_watches(std::string_view file);
std::size_t count_of_watches();

/// The frame of the thread's outermost import, or null. Only for comparing.
const PyFrameObject* outermost_import();
/// The outermost import is recorded as one span, or as several around an `OwnDelay`.
void begin_import_span();
void end_import_span(PyFrameObject* frame);

}  // namespace tracewick::cpython
