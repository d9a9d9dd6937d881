#pragma once

// The part of the recorder's API through which sources keep to a budget. The rules of api.h apply.

#include <cstdint>

#include "recorder/api.h"

bool tw_has_budget() noexcept;
/// Has the budget look at what the calling thread has cost, as its events do now and then.
void tw_report_spending() noexcept;

/// Adds what an extra took to the price of this function's calls.
void tw_charge_function(tw_name* name, std::uint64_t ticks) noexcept;
/// Unlike `tw_is_muted`, false for a filter and a pause.
bool tw_is_over_budget(const tw_name* name) noexcept;
/// For a print, a log record or an exception. It counts those that it refuses.
bool tw_may_add_message() noexcept;
void tw_charge_message(std::uint64_t ticks) noexcept;

void tw_note_backward_pass(bool begins) noexcept;

/// Called, on any thread, when the capture of GPU activity should stop or go on. It must not wait
/// for a device. Null removes it.
using tw_device_switch = void (*)(bool on);
void tw_set_device_switch(tw_device_switch function) noexcept;

// Where calls cannot be muted one by one, they are left out together. Each thread follows at its
// next event.

bool tw_wants_calls() noexcept;
/// Ends the thread's calls, but for those that it saw begin and whose end will still be reported.
void tw_leave_calls_out(bool (*stays)(const void* key)) noexcept;
/// `tw_find_callers` must follow.
void tw_take_calls_in() noexcept;
