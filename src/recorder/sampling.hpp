#pragma once

// The part of the recorder's API that serves its sampler. The rules of api.h apply.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "recorder/api.h"

struct tw_frame {
  tw_name* name;
  const void* key;
  // These two tell this call from a later call of the same function.
  std::uintptr_t address;
  std::uintptr_t instruction;
};

/// How to look into the interpreter from another thread, without its lock.
struct tw_interpreter {
  /// Finds the running line, or 0, of each of the thread's calls with these keys, innermost first.
  /// Returns false if the system does not allow it.
  bool (*find_lines)(const void* thread, const void* const* keys, std::uint32_t* lines,
                     std::size_t count);
  /// Reads the thread's calls, innermost first. False if a call returned during the read, so that
  /// its callers are missing.
  bool (*read_stack)(const void* thread, std::vector<tw_frame>& frames);
  bool (*holds_gil)(const void* thread);
  /// A hash of the current instruction of each frame on the calling thread.
  std::uint64_t (*own_position)();
  /// A thread that sleeps on a futex between these two addresses waits for the GIL.
  std::uintptr_t gil_start;
  std::uintptr_t gil_end;
};

/// Enables sampling, or disables it with null. The interpreter must outlive the recordings.
void tw_set_interpreter(const tw_interpreter* interpreter) noexcept;
/// Sets the `thread` that the functions of `tw_interpreter` get for the calling thread.
void tw_set_interpreter_thread(const void* thread) noexcept;
/// Starts the sampler now. Without this call, a forked child starts it after a short while.
void tw_start_sampler() noexcept;
/// Call these around work that a second thread would disturb. The sampler's thread is gone when
/// `tw_suspend_sampler` returns.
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
  TW_TRACEMALLOC_STACKS = 64,  ///< tracemalloc keeps more than one frame per block.
};
void tw_note_settings(std::uint32_t torch_threads, std::uint32_t debug_modes) noexcept;
void tw_note_batch(const std::int64_t* sizes, std::size_t count) noexcept;
