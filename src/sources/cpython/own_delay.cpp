#include "sources/cpython/own_delay.hpp"

#include <algorithm>

#include "recorder/api.h"
#include "sources/cpython/c_calls.hpp"
#include "sources/cpython/extras.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/watches.hpp"

namespace tracewick::cpython {
namespace {

/// With --c-calls, these lie between the frames of an import.
void leave_built_ins_of_import() {
  for (const char* const name : {"exec", "__import__"}) {
    const Reference function = stored_attribute(loaded_module("builtins").get(), name);
    if (function) leave_c_call(function.get());
  }
}

}  // namespace

void OwnDelay::begin() {
  if (tw_epoch() == 0) return;
  interrupt_import();
  phase_ = tw_begin_span(TW_SPAN_PHASE, 0, as_text(name_), tw_ticks());
  if (!extras().annotations_only) tw_enter(tw_intern(TW_C_CALL, as_text(name_), {}, 0), this);
}

void OwnDelay::end() {
  tw_leave(this);
  tw_end_span(phase_);
  for (; !interrupted_.empty(); interrupted_.pop_back()) {
    tw_adopt(interrupted_.back().name, interrupted_.back().key);
  }
  if (std::exchange(is_in_import_, false)) begin_import_span();
}

void OwnDelay::interrupt_import() {
  const auto frame_of = [](const Reference& frame) {
    return reinterpret_cast<PyFrameObject*>(frame.get());
  };
  const std::vector<Reference> frames = frames_under(nullptr);
  const auto outermost = std::ranges::find(frames, outermost_import(), frame_of);
  is_in_import_ = outermost != frames.end();
  if (!is_in_import_) return;
  for (auto frame = frames.begin(); frame <= outermost; ++frame) {
    leave_built_ins_of_import();
    if (const auto call = interrupt_frame(frame_of(*frame))) interrupted_.push_back(*call);
  }
  end_import_span(frame_of(*outermost));
}

}  // namespace tracewick::cpython
