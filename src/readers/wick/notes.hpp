#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "readers/wick/thread_scan.hpp"
#include "trace/part.hpp"

namespace tracewick::readers::wick {

/// Reads the notes on single events, and builds the tracks of asyncio tasks. A return value is
/// stored at the end of its slice, so this needs an extra pass, but only over threads with notes.
class Notes {
 public:
  /// Adds to the details of `part`, and to the tracks of its process.
  void read(const ScanContext& context, trace::Part& part);

  /// Gives `sink` the slices of a thread that `scan` delivers, with their details.
  void add_details(const trace::Track& track, const trace::BatchSink& sink,
                   const std::function<void(const trace::BatchSink&)>& scan) const;
  /// Empty unless the track is a task's.
  [[nodiscard]] std::span<const trace::Slice> turns_of(const trace::Track& track) const;

  /// A slice is known by its start and name.
  struct Noted {
    trace::Nanos start = 0;
    trace::NameId name = 0;
    trace::DetailId detail = trace::kNoDetail;
  };

 private:
  std::map<std::uint32_t, std::vector<Noted>> by_thread_;
  std::map<std::uint32_t, std::vector<trace::Slice>> turns_;
};

}  // namespace tracewick::readers::wick
