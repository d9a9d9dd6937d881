#pragma once

// The part of the recorder's API that looks for leaks outside tensors. The rules of api.h apply.

#include <cstdint>

#include "recorder/api.h"

enum tw_heap : std::uint8_t { TW_PYTHON_OBJECTS, TW_NUMPY_ARRAYS };

/// Which heap events the recorder wants reported.
enum tw_heap_interest : std::uint8_t { TW_NO_BLOCKS, TW_RELEASES, TW_NEW_BLOCKS };
tw_heap_interest tw_interest_in_heap() noexcept;
/// Called, on any thread, when that interest has changed. Null removes the switch.
using tw_heap_switch = void (*)();
void tw_set_heap_switch(tw_heap_switch function) noexcept;

/// Reports a sampled block that represents `bytes`, and was picked from `calls` calls of its
/// allocator. Returns whether the block is followed.
bool tw_note_heap_block(tw_heap heap, const void* address, std::int64_t bytes,
                        std::uint64_t calls) noexcept;
/// Returns whether the block was followed.
bool tw_note_heap_release(const void* address) noexcept;

/// A variable of this function holds autograd's graphs of `steps` steps or more.
void tw_note_kept_graph(tw_name* function, tw_text variable, std::int64_t steps) noexcept;
