#pragma once

// The part of the recorder's API that adds text to events. The rules of api.h apply.
// `notes` are keys and values, each ended by a zero byte, of at most 12,000 bytes in all.

#include <cstdint>

#include "recorder/api.h"

/// Whether the thread's innermost slice has this key, and is being written.
bool tw_is_innermost(const void* key) noexcept;
/// These two annotate the innermost slice, and are dropped with it if it turns out too short.
void tw_note_slice(tw_text notes) noexcept;
void tw_note_task(std::uint64_t task, tw_text name) noexcept;
void tw_noted_instant(tw_name* name, tw_text notes) noexcept;
/// As `tw_begin_range`.
std::uint64_t tw_begin_noted_range(tw_name* name, tw_text notes) noexcept;
/// Begins a value that is a number, `true` or `false`, and not text.
constexpr char tw_literal_note() { return '\x01'; }
