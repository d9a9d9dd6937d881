#include "recorder/thread_meter.hpp"

#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <ctime>
#include <string>
#include <utility>

#include "posix/clock.hpp"

namespace tracewick::recorder {
namespace {

using trace::ThreadState;
using trace::WaitCall;

/// A timer can be late by this much on a machine that is only busy.
constexpr std::int64_t kLeastStopNs = 8'000'000;

std::string file_of_thread(std::uint32_t tid, const char* name) {
  return "/proc/self/task/" + std::to_string(tid) + "/" + name;
}

WaitCall wait_call_of(std::int64_t number) {
  switch (number) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return WaitCall::kSleep;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
      return WaitCall::kSelect;
#ifdef SYS_poll
    case SYS_poll:
    case SYS_epoll_wait:
#endif
    case SYS_ppoll:
    case SYS_epoll_pwait:
      return WaitCall::kPoll;
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_getdents64:
      return WaitCall::kRead;
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
      return WaitCall::kWrite;
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync:
    case SYS_msync:
      return WaitCall::kSync;
    case SYS_openat:
    case SYS_newfstatat:
    case SYS_close:
      return WaitCall::kOpen;
    case SYS_connect:
      return WaitCall::kConnect;
    case SYS_sendto:
    case SYS_sendmsg:
      return WaitCall::kSend;
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept4:
      return WaitCall::kReceive;
#ifdef SYS_vfork
    case SYS_vfork:
#endif
    case SYS_wait4:
    case SYS_waitid:
      return WaitCall::kChild;
    case SYS_futex:
      return WaitCall::kFutex;
    case SYS_flock:
    case SYS_fcntl:
      return WaitCall::kFileLock;
    default:
      return WaitCall::kOther;
  }
}

}  // namespace

std::optional<std::chrono::nanoseconds> cpu_time_of(std::uint32_t tid) {
  // Builds the clock id as `pthread_getcpuclockid` does, which needs a handle that may be freed.
  constexpr std::uint32_t kSchedulersClockOfAThread = 6;
  timespec time{};
  if (clock_gettime(static_cast<clockid_t>((~tid << 3U) | kSchedulersClockOfAThread), &time) != 0)
    return std::nullopt;
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

ThreadMeter::ThreadMeter(std::uint32_t tid, bool has_own_descriptors)
    : tid_(tid),
      run_queue_(file_of_thread(tid, "schedstat"), has_own_descriptors),
      own_run_queue_("/proc/thread-self/schedstat", has_own_descriptors),
      system_call_(file_of_thread(tid, "syscall"), has_own_descriptors) {}

ThreadMeter::Totals ThreadMeter::totals() {
  using posix::read_clock;
  const std::int64_t cpu = cpu_time_of(tid_).value_or(std::chrono::nanoseconds(0)).count();
  return {.wall = read_clock(CLOCK_MONOTONIC).count(),
          .cpu = cpu,
          .runnable = number_in(run_queue_.read(), 1),
          .own_runnable = number_in(own_run_queue_.read(), 1).value_or(0),
          .other_threads = read_clock(CLOCK_PROCESS_CPUTIME_ID).count() - cpu};
}

ThreadMeter::Reading ThreadMeter::read(const tw_interpreter& interpreter, CpuQuota& quota,
                                       std::chrono::nanoseconds lateness) {
  const Totals now = totals();
  const Totals before = std::exchange(last_, now);
  Reading reading{.hidden = now.runnable ? 0 : format::kRunQueueHidden};
  format::ThreadClocks& clocks = reading.clocks;
  clocks.wall_ns = now.wall - before.wall;
  clocks.cpu_ns = std::clamp<std::int64_t>(now.cpu - before.cpu, 0, clocks.wall_ns);
  clocks.other_threads_cpu_ns = now.other_threads - before.other_threads;
  const std::int64_t off_cpu = clocks.wall_ns - clocks.cpu_ns;
  const std::int64_t queued =
      std::max<std::int64_t>(0, now.runnable.value_or(0) - before.runnable.value_or(0));

  // Whatever stops the process stops the calling thread too.
  const std::int64_t late = lateness.count() - (now.own_runnable - before.own_runnable);
  const std::int64_t stopped =
      late < kLeastStopNs ? 0 : std::max<std::int64_t>(0, off_cpu - queued);
  // Some kernels count a quota's time as waiting for a core, and others do not.
  const std::int64_t told = quota.take_throttled_ns();
  const std::int64_t throttled = std::min(told + spare_throttled_, queued + stopped + unexplained_);
  spare_throttled_ = std::min(told, told + spare_throttled_ - throttled);
  const std::int64_t of_queued = std::min(throttled, queued);
  clocks.throttled_ns = throttled;
  clocks.runnable_ns = queued - of_queued;
  clocks.stopped_ns = stopped - std::min(stopped, throttled - of_queued);
  read_state(interpreter, reading);
  const std::int64_t rest = off_cpu - clocks.throttled_ns - clocks.runnable_ns - clocks.stopped_ns;
  unexplained_ =
      reading.state == ThreadState::kRunning ? std::max<std::int64_t>(0, unexplained_ + rest) : 0;
  return reading;
}

void ThreadMeter::read_state(const tw_interpreter& interpreter, Reading& reading) {
  const std::string_view text = system_call_.read();
  const std::optional<std::int64_t> number = number_in(text);
  if (text.empty()) {
    reading.hidden |= format::kSystemCallsHidden;
    const format::ThreadClocks& clocks = reading.clocks;
    const bool mostly_ran =
        2 * (clocks.cpu_ns + clocks.runnable_ns) > clocks.wall_ns - clocks.stopped_ns;
    reading.state = mostly_ran ? ThreadState::kRunning : ThreadState::kBlocked;
  } else if (!number) {
    reading.state = ThreadState::kRunning;
  } else if (*number < 0) {
    // Just after the process was stopped, the thread may not have been woken yet.
    reading.state =
        reading.clocks.stopped_ns == 0 ? ThreadState::kPageFault : ThreadState::kRunning;
  } else {
    const auto address = static_cast<std::uintptr_t>(number_in(text, 1).value_or(0));
    const bool is_gil =
        *number == SYS_futex && address >= interpreter.gil_start && address < interpreter.gil_end;
    reading.state = is_gil ? ThreadState::kGil : ThreadState::kBlocked;
    if (!is_gil) reading.call = wait_call_of(*number);
  }
}

std::uint32_t ThreadMeter::cores() const {
  constexpr std::size_t kSetsForAnyMachine = 8;
  std::array<cpu_set_t, kSetsForAnyMachine> sets{};
  if (sched_getaffinity(static_cast<pid_t>(tid_), sizeof sets, sets.data()) != 0) return 0;
  return CPU_COUNT_S(sizeof sets, sets.data());
}

}  // namespace tracewick::recorder
