#pragma once

// While the recording is paused, Python's events are switched off as they come. They must be
// switched on again with the GIL held, which the recorder cannot do.

#include "sources/cpython/exclusive.hpp"
#include "sources/cpython/reference.hpp"

namespace tracewick::cpython {

namespace detail {
extern Shared<bool> paused;
}  // namespace detail

/// As of the last `follow_pause`.
inline bool is_paused() { return detail::paused; }

/// Catches up with the recorder, and says whether anything had changed.
bool follow_pause();
/// `callback()` runs when a pause begins. It must arrange for `follow_pause` to be called again.
void set_pause_callback(Reference callback);

}  // namespace tracewick::cpython
