#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::testing {

/// A part with one process, written out slice by slice in a test.
class MemoryPart : public trace::Part {
 public:
  MemoryPart() { processes.push_back({.pid = 1}); }

  trace::Process& process() { return processes.front(); }

  std::uint32_t add_track(trace::TrackKind kind, std::int64_t tid) {
    const auto id = static_cast<std::uint32_t>(slices_.size());
    slices_.emplace_back();
    process().tracks.push_back({.id = id, .kind = kind, .tid = tid});
    return id;
  }

  /// `rest` gives the link, detail and flags.
  void add(std::uint32_t track, trace::Category category, std::string name, trace::Interval time,
           trace::Slice rest = {}) {
    rest.start = time.start;
    rest.end = time.end;
    rest.name = names.intern({category, std::move(name)});
    std::vector<trace::Slice>& slices = slices_[track];
    slices.insert(std::ranges::upper_bound(slices, rest, trace::comes_before), rest);
    process().time.end = std::max(process().time.end, time.end);
  }

  void scan(const trace::Track& track, const trace::BatchSink& sink) const override {
    trace::Batcher batcher(sink);
    for (const trace::Slice& slice : slices_[track.id]) batcher.add(slice);
    batcher.flush();
  }

 private:
  std::vector<std::vector<trace::Slice>> slices_;
};

}  // namespace tracewick::testing
