#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "trace/gpu/device_work.hpp"

namespace tracewick::trace::gpu {

/// A thread's position in `Process::tracks`. Calls on autograd's threads get the index of the
/// loop's thread, which waits while they work.
using ThreadIndex = std::uint32_t;

/// If work starts more than this long after it was ready, something unrecorded held it up.
inline constexpr Nanos kLongestLatency = 1'000'000;

/// One link in a chain of enclosing modules or annotations. `outer` comes earlier in the list.
struct Scope {
  std::uint32_t outer = kNone;
  NameId name = 0;
};

/// A host call that caused device work, and what it was called from.
struct Launch {
  Interval time;
  std::uint64_t link = 0;
  NameId name = 0;
  ThreadIndex thread = 0;
  NameId innermost_operator = kNone;
  DetailId operator_detail = kNoDetail;
  NameId function = kNone;        ///< The user's innermost function on the same thread.
  std::uint32_t modules = kNone;  ///< The innermost `Scope`.
  std::uint32_t annotations = kNone;
  bool met_full_queue = false;  ///< The queue was full, so the call waited for the device.
};

/// A call that makes the host, or a stream, wait for device work.
struct WaitCall {
  Interval time;
  std::uint64_t link = 0;
  ThreadIndex thread = 0;
  const Work* work = nullptr;  ///< The awaited work if it is known, as for a blocking copy.
};

struct TimedName {
  Interval time;
  NameId name = 0;
};

/// The host's side of the device work.
struct Launches {
  ThreadIndex loop = kNone;
  std::vector<Launch> list;
  std::vector<Launch> without_work;  ///< Scratch for the scan. Those that waited move to `list`.
  std::vector<Scope> scopes;
  std::vector<WaitCall> host_waits;     ///< By thread, then start.
  std::vector<WaitCall> stream_waits;   ///< By start.
  std::vector<WaitCall> event_records;  ///< By link; only those that a `SyncNote` may name.
  std::vector<TimedName> backward;      ///< Outermost operators of autograd's threads, by start.

  [[nodiscard]] const Launch* of(const Work& work) const {
    return work.launch == kNone ? nullptr : &list[work.launch];
  }
  /// The last of the thread's `host_waits` to start before `time`.
  [[nodiscard]] const WaitCall* last_wait(ThreadIndex thread, Nanos time) const;
};

/// A process's device work and the calls that launched it.
struct Activity {
  DeviceWork work;
  Launches launches;
};

/// Null if the process has no device work. Takes one pass over the streams and one over the
/// threads. Also extends the process's steps to the end of their work.
std::unique_ptr<Activity> read_activity(const Part& part, Process& process);

}  // namespace tracewick::trace::gpu
