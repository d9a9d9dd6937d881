#pragma once

// The part of the recorder's API that looks for leaks outside tensors. The rules of api.h apply.

#include <cstdint>

#include "recorder/api.h"

enum tw_heap : std::uint8_t { TW_PYTHON_OBJECTS, TW_NUMPY_ARRAYS };

/// What the recorder wants to hear of.
enum tw_heap_interest : std::uint8_t { TW_NO_BLOCKS, TW_RELEASES, TW_NEW_BLOCKS };
tw_heap_interest tw_interest_in_heap() noexcept;
/// Called, on any thread, when that has changed. Null removes it.
using tw_heap_switch = void (*)();
void tw_set_heap_switch(tw_heap_switch function) noexcept;

/// A block that stands for `bytes`, and was picked from among `calls` of its allocator. Says
/// whether it is followed.
bool tw_note_heap_block(tw_heap heap, const void* address, std::int64_t bytes,
                        std::uint64_t calls) noexcept;
/// Says whether it was followed.
bool tw_note_heap_release(const void* address) noexcept;

/// A variable of this function holds autograd's graphs of `steps` steps or more.
void tw_note_kept_graph(tw_name* function, tw_text variable, std::int64_t steps) noexcept;
