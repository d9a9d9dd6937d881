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
  /// A group starts its threads as it is made, so they are among those that are new since the last.
  void add(const Queue* owner);
  void remove(const Queue* owner);
  /// The calling thread works for `owner`, and so says nothing about other queues.
  void claim(const Queue* owner);

  /// The CPU time of every thread that may work for `owner`. Nothing if none can be found.
  std::optional<Nanos> cpu_time(const Queue* owner, Time now);

 private:
  std::mutex mutex_;
  std::map<pid_t, const Queue*> owners_;
  std::map<const Queue*, std::set<pid_t>> born_with_;
  std::set<pid_t> at_last_addition_;
  std::vector<pid_t> workers_;
  Time next_scan_ = Time::min();
};

}  // namespace tracewick::guard
