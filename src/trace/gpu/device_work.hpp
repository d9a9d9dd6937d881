#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::trace::gpu {

/// An index, or a name, that is absent.
inline constexpr std::uint32_t kNone = ~std::uint32_t{0};

enum class WorkKind : std::uint8_t { kCompute, kCommunication, kCopy };

WorkKind kind_of_work(const Names& names, NameId name);

/// A kernel, copy or memset.
struct Work {
  Interval time;
  std::uint64_t link = 0;
  /// When the host asked for it or, without a launch, the latest it can have. Never after
  /// `time.start`, and never falling along a stream.
  Nanos issued = 0;
  NameId name = 0;
  DetailId detail = kNoDetail;
  std::uint32_t launch = kNone;
  std::uint32_t behind = kNone;  ///< Of the earlier work on its stream, that which ends last.
  std::uint32_t stream = 0;      ///< Position in `DeviceWork::streams`.
  WorkKind kind = WorkKind::kCompute;
};

struct Stream {
  std::int64_t device = 0;
  std::int64_t id = 0;
  std::vector<Work> work;  ///< By start, then end. Not empty.

  [[nodiscard]] const Work* before(const Work& item) const {
    return item.behind == kNone ? nullptr : &work[item.behind];
  }
  /// Its duration, less what earlier work on the stream overlaps.
  [[nodiscard]] Nanos own_time(const Work& item) const;
  /// Of the work issued before `time`, that which ends last.
  [[nodiscard]] const Work* last_issued_before(Nanos time) const;
};

struct Device {
  std::int64_t id = 0;
  Interval span;
  std::vector<const Work*> work;  ///< Of all its streams, by start.
};

/// Kineto's note of what a synchronising call was about.
struct SyncNote {
  std::uint64_t link = 0;
  std::int64_t device = 0;
  std::int64_t stream = 0;
  std::optional<std::int64_t> awaited_stream;
  std::optional<std::int64_t> event_record;  ///< The link of the call that recorded the event.
};

/// Everything that one process ran on its devices.
struct DeviceWork {
  std::vector<Stream> streams;
  std::vector<Device> devices;  ///< Points into `streams`.
  std::vector<SyncNote> notes;  ///< By link.
  /// Earlier work was overwritten, but for some that counts only in the totals by name.
  Nanos complete_from = kAllTime.start;
  std::vector<Work> in_snapshots;
  /// From the start of each pause or budget's gap to the next work that is issued, in order.
  std::vector<Interval> unheard;
  /// The same on the devices, which run behind the host. What they did then is unknown.
  std::vector<Interval> unseen;

  /// Whether all that the host issued in this time is here.
  [[nodiscard]] bool holds(Interval host) const;
  [[nodiscard]] Nanos unseen_within(Interval time) const;
  /// It needs the times of issue.
  void find_gaps(const Process& process);
  /// When the devices have caught up with the host's `time`, and the work that they finish then.
  [[nodiscard]] std::pair<Nanos, const Work*> caught_up(Nanos time) const;
};

/// Scans only the streams. `issued` and `launch` are left for `read_activity`.
DeviceWork read_device_work(const Part& part, const Process& process);

}  // namespace tracewick::trace::gpu
