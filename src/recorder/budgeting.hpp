#pragma once

// The part of the recorder's API through which sources keep to a budget. The rules of api.h apply.

#include <cstdint>

#include "recorder/api.h"

bool tw_has_budget() noexcept;
/// Reports the calling thread's costs to the budget now. Its events also do so from time to time.
void tw_report_spending() noexcept;

/// Adds what an extra took to the price of this function's calls.
void tw_charge_function(tw_name* name, std::uint64_t ticks) noexcept;
/// Whether the budget has muted the name. Unlike `tw_is_muted`, it ignores filters and pauses.
bool tw_is_over_budget(const tw_name* name) noexcept;
/// Whether the budget allows a print, a log record or an exception. Refusals are counted.
bool tw_may_add_message() noexcept;
void tw_charge_message(std::uint64_t ticks) noexcept;

void tw_note_backward_pass(bool begins) noexcept;

/// Called, on any thread, when the capture of GPU activity should stop or go on. It must not wait
/// for a device. Null removes it.
using tw_device_switch = void (*)(bool on);
void tw_set_device_switch(tw_device_switch function) noexcept;

// Where calls cannot be muted one by one, they are all left out together. Each thread applies the
// change at its next event.

bool tw_wants_calls() noexcept;
/// Ends the thread's calls. A call stays open if its start was recorded and `stays` says that its
/// end will still be reported.
void tw_leave_calls_out(bool (*stays)(const void* key)) noexcept;
/// Records the thread's calls again. `tw_find_callers` must follow.
void tw_take_calls_in() noexcept;
