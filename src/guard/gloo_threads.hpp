#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "guard/queue.hpp"

namespace tracewick::guard {

/// Sees progress inside a Gloo collective. Its thread sleeps through each wait that Gloo would
/// time, so the thread's CPU time stands still for exactly as long as one such wait lasts.
class GlooThreads {
 public:
  /// Nothing for a thread that has ended.
  using ReadCpuTime = std::optional<Nanos> (*)(pid_t thread);
  static std::optional<Nanos> read_cpu_time(pid_t thread);

  explicit GlooThreads(ReadCpuTime read = read_cpu_time);

  /// A group starts its worker threads as it is created, so they are among the threads that are new
  /// since the previous `add`.
  void add(const Queue* owner);
  void remove(const Queue* owner);
  /// Notes that the calling thread works for `owner`, so that its CPU time counts for no other
  /// queue. True on the thread's first call.
  bool claim(const Queue* owner);

  /// The CPU time of every thread that may work for `owner`. Nothing if none can be found, or if
  /// the system counts in ticks, as some sandboxes do, which would hide brief progress.
  std::optional<Nanos> cpu_time(const Queue* owner, Time now);

 private:
  ReadCpuTime read_;
  bool counts_finely_;
  std::mutex mutex_;
  std::map<pid_t, const Queue*> owners_;
  std::map<const Queue*, std::set<pid_t>> born_with_;
  std::set<pid_t> at_last_addition_;
  std::vector<pid_t> workers_;
  Time next_scan_ = Time::min();
};

}  // namespace tracewick::guard
