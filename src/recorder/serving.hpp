#pragma once

// The part of the recorder's API for inference servers. The rules of api.h apply. These records
// have rings of their own, and so outlive the events.

#include "format/serving.hpp"
#include "recorder/api.h"

/// The recorder fills in `ended_before` and `worker_tid`.
void tw_note_request(const tracewick::format::Request& request, tw_text name) noexcept;
/// The recorder numbers it.
void tw_note_engine_step(const tracewick::format::EngineStep& step) noexcept;
