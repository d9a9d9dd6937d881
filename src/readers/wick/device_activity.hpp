#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "readers/wick/event_index.hpp"
#include "readers/wick/sparse_streams.hpp"

namespace tracewick::readers::wick {

using Slices = std::vector<trace::Slice>;

/// A file's device stream, held whole: vendors deliver their records in no useful order.
class DeviceActivity {
 public:
  /// Call it before the definitions are read, so that every name it uses is there.
  void read(const ProcessFile& file, trace::Nanos offset, trace::Part& part);
  /// Adds an open slice for the work that has begun, up to `end`.
  void add_running(std::span<const format::StalledWork> work, trace::Nanos offset,
                   trace::Nanos end);
  /// Names and sorts the slices, and counts the launches and work that do not fit together.
  void resolve(const NameMap& ids, trace::Part& part);

  /// Adds the streams, and threads known only by their calls, to those of `index`.
  void add_tracks(const EventIndex& index, const ClockMap& clock, trace::Process& process);
  /// A thread's calls or a stream's work, in the order of `trace::comes_before`.
  [[nodiscard]] std::span<const trace::Slice> slices_of(const trace::Track& track) const;

 private:
  struct Reader;
  [[nodiscard]] trace::Nanos first_work_in_ring() const;

  std::map<std::uint32_t, Slices> calls_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, Slices> streams_;
  trace::DetailId failed_ = trace::kNoDetail;
  trace::Nanos ring_from_ = trace::kAllTime.end;  // Earlier work was kept by a snapshot.
  trace::Nanos complete_from_ = trace::kAllTime.start;
  std::map<std::uint32_t, Slices> by_track_;
};

/// Gives `sink` the slices that `scan` delivers, with `extra` among them.
void merge_slices(std::span<const trace::Slice> extra, const trace::BatchSink& sink,
                  const std::function<void(const trace::BatchSink&)>& scan);

}  // namespace tracewick::readers::wick
