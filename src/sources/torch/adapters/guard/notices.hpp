#pragma once

// The messages for cases that the guard cannot protect.

#include <atomic>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

#include "guard/api.h"

namespace tracewick::guard_adapter {

inline void say_unprotected(const std::string& what) {
  tw_guard_say_once(("the guard does not protect " + what + "; torch's time-out applies").c_str());
}

enum class Occasion : std::uint8_t { kPointToPoint, kOwnTimeout, kSynchronous };

/// Keeps the guard's lock off the path of a collective.
template <Occasion kOccasion>
void say_unprotected_once(const char* what) {
  static std::atomic<bool> said{false};
  if (!said.exchange(true)) say_unprotected(what);
}

inline void say_failed(const std::exception& error) {
  static std::atomic<bool> said{false};
  if (said.exchange(true)) return;
  const std::string_view text = error.what();
  const std::string headline(text.substr(0, text.find('\n')));
  tw_guard_say_once(
      ("the guard has failed, so a hang may last until its cap: " + headline).c_str());
}

/// No failure of ours may reach the job.
template <typename Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {
    say_failed(error);
  }
}

}  // namespace tracewick::guard_adapter
