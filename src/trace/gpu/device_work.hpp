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
  /// When the host issued the work. Without a launch, the latest time at which it can have. It is
  /// never after `time.start`, and never falls along a stream.
  Nanos issued = 0;
  NameId name = 0;
  DetailId detail = kNoDetail;
  std::uint32_t launch = kNone;
  std::uint32_t behind = kNone;  ///< The position of the earlier work on its stream that ends last.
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
  /// The item's duration, less the part that overlaps earlier work on the stream.
  [[nodiscard]] Nanos own_time(const Work& item) const;
  /// The item that ends last among those issued before `time`, or null.
  [[nodiscard]] const Work* last_issued_before(Nanos time) const;
};

struct Device {
  std::int64_t id = 0;
  Interval span;
  std::vector<const Work*> work;  ///< The work of all its streams, by start.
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
  /// Earlier work was overwritten, except `in_snapshots`, which counts only in the totals by name.
  Nanos complete_from = kAllTime.start;
  std::vector<Work> in_snapshots;
  /// The gaps in the capture, in host time and in order. Each runs from the start of a pause or a
  /// budget's gap until the next work is issued.
  std::vector<Interval> unheard;
  /// The same gaps on the devices, which run behind the host. What they did then is unknown.
  std::vector<Interval> unseen;

  /// Whether all work that the host issued in this interval was captured.
  [[nodiscard]] bool holds(Interval host) const;
  [[nodiscard]] Nanos unseen_within(Interval time) const;
  /// Fills in `unheard` and `unseen`. `Work::issued` must be set.
  void find_gaps(const Process& process);
  /// When the devices finish all that the host issued before `time`, and the work that ends then.
  [[nodiscard]] std::pair<Nanos, const Work*> caught_up(Nanos time) const;
};

/// Scans only the streams. `issued` and `launch` are left for `read_activity`.
DeviceWork read_device_work(const Part& part, const Process& process);

}  // namespace tracewick::trace::gpu
