#pragma once

// Starts and stops the process's one recording, and carries it across threads and forks.

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <exception>
#include <functional>

#include "recorder/recording.hpp"
#include "recorder/thread_log.hpp"

namespace tracewick::recorder {

/// Throws `std::system_error` if the file cannot be made, `std::logic_error` if already on.
void start(Settings settings);
void stop();
/// Call before `_exit` or an exec, which skip `stop`. Call with false after an exec that failed.
void set_ended(bool ended);
/// Writes out whatever was counted after `set_ended`.
void flush();
/// Call before a `stop` on the way out of the process, so that a failing exit status still reaches
/// the file. With `may_go_on`, a status of 0 is written too: if the process succeeds, or begins
/// another recording.
void expect_exit(bool may_go_on);
/// Says that the exception was caught and the process went on, whatever its exit status will be.
void note_caught();
/// Before `_exit`, after `set_ended`.
void note_exit(int status);
void update_facts(const std::function<void(format::ProcessFacts&)>& change);

// The rest serves api.cpp.

/// `make_stamp(epoch, 0)` while recording, and otherwise a value that no stamp is near.
extern std::atomic<std::uint64_t> current_base;
inline constexpr std::uint64_t kNotRecording = make_stamp(~0U, 0);

namespace detail {
extern constinit thread_local FastPath* fast_path;
/// The main thread's copy of `fast_path`, which avoids a TLS lookup in the loader for each event.
/// The initial-exec TLS model would avoid it for all threads, but can make loading this library
/// fail.
extern std::atomic<void*> main_thread;
extern FastPath* main_fast_path;
extern constinit thread_local unsigned visits;
}  // namespace detail

inline bool is_main_thread() {
  return __builtin_thread_pointer() == detail::main_thread.load(std::memory_order_relaxed);
}

/// Guards all work off the fast path. It tells a signal handler that exits or forks that its thread
/// may hold our locks. It also preserves `errno`, since an event can come between a system call and
/// the job's check of it.
class Visit {
 public:
  Visit() { ++detail::visits; }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    --detail::visits;
    errno = saved_errno_;
  }

 private:
  int saved_errno_ = errno;
};

/// The calling thread's fast path. It declines every event unless its recording is the current one.
inline FastPath& fast_path() {
  if (is_main_thread()) [[likely]] {
    return *detail::main_fast_path;
  }
  return *detail::fast_path;
}

/// Returns the main thread's open fast path. Null on other threads, if the path is closed, or if
/// reading the clock would need a function call.
inline FastPath* open_main_path(std::uint64_t base) {
  if (!is_main_thread() || !kCounterIsUsable || detail::main_fast_path->base != base) [[unlikely]] {
    return nullptr;
  }
  return detail::main_fast_path;
}

/// The calling thread's log in the current recording, or null if there is none.
ThreadLog* attach_thread();
tw_name& intern(format::Category category, std::string_view text, std::string_view file,
                std::uint32_t line) noexcept;
/// Warns once, counts the loss and stops recording. The job goes on. Hold no lock.
void give_up(const std::exception& error) noexcept;

}  // namespace tracewick::recorder
