#pragma once

#include <cstdint>
#include <vector>

#include "analysis/gpu/device_work.hpp"

namespace tracewick::analysis::gpu {

/// A thread's position in `Process::tracks`. Autograd's threads take that of the loop's thread,
/// which waits while they work.
using Lane = std::uint32_t;

/// Begins the name of a function slice that stands for a module's call.
inline constexpr std::string_view kModulePrefix = "nn.Module: ";

/// Work that starts later than this after it could have was held up by something not recorded.
inline constexpr Nanos kLongestLatency = 1'000'000;

/// One link in a chain of enclosing modules or annotations. `outer` comes earlier in the list.
struct Scope {
  std::uint32_t outer = kNone;
  trace::NameId name = 0;
};

/// A host call that caused device work, and what it was called from.
struct Launch {
  Interval time;
  std::uint64_t link = 0;
  trace::NameId name = 0;
  Lane lane = 0;
  trace::NameId innermost_operator = kNone;
  trace::DetailId operator_detail = trace::kNoDetail;
  std::uint32_t modules = kNone;  ///< The innermost `Scope`.
  std::uint32_t annotations = kNone;
};

/// A call that makes the host, or a stream, wait for device work.
struct WaitCall {
  Interval time;
  std::uint64_t link = 0;
  Lane lane = 0;
  const Work* copy = nullptr;  ///< For a blocking copy.
};

struct TimedName {
  Interval time;
  trace::NameId name = 0;
};

/// The host's side of the device work.
struct Launches {
  Lane loop = kNone;
  std::vector<Launch> list;
  std::vector<Scope> scopes;
  std::vector<WaitCall> host_waits;     ///< By lane, then start.
  std::vector<WaitCall> stream_waits;   ///< By start.
  std::vector<WaitCall> event_records;  ///< By link; only those that a `SyncNote` may name.
  std::vector<TimedName> backward;      ///< Outermost operators of autograd's threads, by start.

  [[nodiscard]] const Launch* of(const Work& work) const {
    return work.launch == kNone ? nullptr : &list[work.launch];
  }
  /// The last of the lane's `host_waits` to start before `time`.
  [[nodiscard]] const WaitCall* last_wait(Lane lane, Nanos time) const;
};

/// One pass over the threads. Fills in each work's `launch` and `issued`.
Launches find_launches(const trace::Part& part, const trace::Process& process, DeviceWork& work);

}  // namespace tracewick::analysis::gpu
