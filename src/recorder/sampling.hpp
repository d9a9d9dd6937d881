#pragma once

// The part of the recorder's API that serves its sampler. The rules of api.h apply.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "recorder/api.h"

struct tw_frame {
  tw_name* name;
  const void* key;
  // These two tell it from a later call.
  std::uintptr_t address;
  std::uintptr_t instruction;
};

/// How to look into the interpreter from another thread, without its lock.
struct tw_interpreter {
  /// For each of the thread's calls with these keys, innermost first, the line that is running, or
  /// 0. False if the system does not allow it.
  bool (*find_lines)(const void* thread, const void* const* keys, std::uint32_t* lines,
                     std::size_t count);
  /// The thread's calls, innermost first. False if one returned meanwhile, and hid its callers.
  bool (*read_stack)(const void* thread, std::vector<tw_frame>& frames);
  bool (*holds_gil)(const void* thread);
  /// A hash of where each of the calling thread's own calls has come to.
  std::uint64_t (*own_position)();
  /// A thread that sleeps on a futex between these two waits for the GIL.
  std::uintptr_t gil_start;
  std::uintptr_t gil_end;
};

/// Lets recordings sample from now on, or with null no longer. It must outlive them.
void tw_set_interpreter(const tw_interpreter* interpreter) noexcept;
/// What `tw_interpreter` is to be given for the calling thread.
void tw_set_interpreter_thread(const void* thread) noexcept;
/// A forked child otherwise waits until it has lived for a while.
void tw_start_sampler() noexcept;
/// Around what a second thread would disturb. After the first returns, the sampler's is gone.
void tw_suspend_sampler() noexcept;
void tw_resume_sampler() noexcept;

/// These bits are stored in recordings.
enum tw_debug_mode : std::uint8_t {
  TW_ANOMALY_DETECTION = 1,
  TW_LAUNCH_BLOCKING = 2,
  TW_DISTRIBUTED_DEBUG = 4,
  TW_TRACEMALLOC = 8,
  TW_PYTHON_TRACER = 16,
  TW_TORCH_PROFILER = 32,
  TW_TRACEMALLOC_STACKS = 64,  ///< It keeps more than one frame of each.
};
void tw_note_settings(std::uint32_t torch_threads, std::uint32_t debug_modes) noexcept;
void tw_note_batch(const std::int64_t* sizes, std::size_t count) noexcept;
