#include "readers/wick/device_activity.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <unordered_map>

#include "format/device_records.hpp"
#include "readers/wick/launch_audit.hpp"

namespace tracewick::readers::wick {
namespace {

using format::take;
using trace::Nanos;

/// Beyond this many distinct launch shapes, kernels lose theirs. Copies always keep their size.
constexpr std::size_t kMostShapes = 1U << 17U;

/// Spelled as Kineto spells them.
trace::Arguments arguments_of(const format::KernelShape shape) {
  const auto triple = [](auto sizes) {
    return fmt::format("[{},{},{}]", sizes[0], sizes[1], sizes[2]);
  };
  trace::Arguments arguments = {
      trace::literal("grid", triple(shape.grid)), trace::literal("block", triple(shape.block)),
      trace::literal("shared memory", std::to_string(shape.shared_bytes))};
  if (shape.registers != 0) {
    arguments.push_back(trace::literal("registers per thread", std::to_string(shape.registers)));
  }
  return arguments;
}

/// The position of the last thread with this tid to begin before `time`, since tids are reused.
std::uint32_t owner_at(const std::map<Nanos, std::uint32_t>& threads, Nanos time) {
  const auto after = threads.upper_bound(time);
  return (after == threads.begin() ? after : std::prev(after))->second;
}

}  // namespace

struct DeviceActivity::Reader : format::IgnoreRecords {
  void typed(unsigned type, std::string_view payload, std::size_t /*offset*/) {
    if (type == format::DeviceCall::kType) {
      if (const auto call = take<format::DeviceCall>(payload)) {
        add(result.calls_[std::uint32_t{call->tid}], call->activity,
            call->failed != 0 ? failure() : trace::kNoDetail);
      }
    } else if (type == format::Kernel::kType) {
      if (const auto kernel = take<format::Kernel>(payload)) {
        add(stream(kernel->device, kernel->stream), kernel->activity, detail_of(kernel->shape));
      }
    } else if (type == format::DeviceWork::kType) {
      if (const auto work = take<format::DeviceWork>(payload)) {
        add(stream(work->device, work->stream), work->activity, detail_of(work->bytes));
      }
    } else {
      part.losses.add("unknown_records");
    }
  }

  Slices& stream(std::uint32_t device, std::uint32_t number) {
    return result.streams_[{device, number}];
  }

  void add(Slices& slices, format::DeviceRecord activity, trace::DetailId detail) const {
    const Nanos start = device_time(activity.start_ns);
    const Nanos end = std::max(start, device_time(activity.end_ns));
    if (is_in_ring) result.ring_from_ = std::min(result.ring_from_, start + offset);
    slices.push_back({start + offset, end + offset, activity.name, detail, activity.link});
  }

  trace::DetailId failure() {
    if (result.failed_ == trace::kNoDetail) {
      result.failed_ = part.details.intern({trace::literal("failed", "true")});
    }
    return result.failed_;
  }

  trace::DetailId detail_of(format::KernelShape shape) {
    const std::string_view key = format::bytes_of(shape);
    if (const auto known = shapes.find(key); known != shapes.end()) return known->second;
    if (shapes.size() == kMostShapes) {
      part.losses.add("arguments_dropped");
      return trace::kNoDetail;
    }
    return shapes.emplace(key, part.details.intern(arguments_of(shape))).first->second;
  }

  trace::DetailId detail_of(std::uint64_t bytes) {
    trace::DetailId& detail = sizes[bytes];
    if (detail == trace::kNoDetail && bytes != 0) {
      detail =
          part.details.intern({trace::literal(trace::argument::kBytes, std::to_string(bytes))});
    }
    return detail;
  }

  DeviceActivity& result;
  trace::Part& part;
  Nanos offset;
  std::map<std::string, trace::DetailId, std::less<>> shapes;
  std::unordered_map<std::uint64_t, trace::DetailId> sizes;
  bool is_in_ring = true;
};

void DeviceActivity::read(const ProcessFile& file, Nanos offset, trace::Part& part) {
  Reader reader{{}, *this, part, offset};
  const auto chunk = std::make_unique<format::Chunk>();
  std::map<std::uint64_t, std::size_t> wanted;
  for (std::size_t index = file.chunk_count(); index-- > 0;) {
    const format::ChunkHeader header = file.chunk_header(index);
    if (header.stream == format::Stream::kDevice && header.sequence != 0) {
      wanted[header.sequence] = index;
    }
  }
  for (const auto& [sequence, index] : wanted) {
    reader.is_in_ring = file.chunk_header(index).kept == 0;
    // The recorder itself counts a chunk that it overwrites under us.
    if (file.read_chunk(index, *chunk) && chunk->header.sequence == sequence &&
        is_walk_cut_short(*chunk, format::walk(chunk->units, reader))) {
      part.losses.add("damaged_chunks");
    }
  }
}

void DeviceActivity::add_running(std::span<const format::StalledWork> work, Nanos offset,
                                 Nanos end) {
  for (const format::StalledWork one : work) {
    if (one.start_ns == 0) continue;
    const Nanos start = device_time(one.start_ns) + offset;
    streams_[{std::uint32_t{one.device}, std::uint32_t{one.stream}}].push_back(
        {start, std::max(start, end), one.name, trace::kNoDetail, one.link, trace::flag::kOpen});
  }
}

void DeviceActivity::resolve(const NameMap& ids, trace::Part& part) {
  std::unordered_map<trace::NameId, trace::DetailId> sync_kinds;
  const auto name_and_sort = [&](Slices& slices) {
    for (trace::Slice& slice : slices) {
      slice.name = ids[slice.name];
      if (part.names.category(slice.name) != trace::Category::kDeviceSync) continue;
      trace::DetailId& kind = sync_kinds[slice.name];
      if (kind == trace::kNoDetail) {
        kind = part.details.intern({{"cuda_sync_kind", part.names[slice.name].text}});
      }
      slice.detail = kind;
    }
    if (!std::ranges::is_sorted(slices, trace::comes_before)) {
      std::ranges::stable_sort(slices, trace::comes_before);
    }
  };
  LaunchAudit audit(part.names, failed_);
  for (auto& [key, slices] : streams_) {
    name_and_sort(slices);
    audit.add_stream(slices);
  }
  for (auto& [tid, slices] : calls_) {
    name_and_sort(slices);
    audit.add_thread(slices);
  }
  // The oldest remaining work may have been launched long before, among work since overwritten.
  if (part.losses.count("gpu_overwritten") != 0) complete_from_ = first_work_in_ring();
  audit.count(complete_from_, part.losses);
}

/// When the oldest work that still has its launch began. A launch can be stored a whole queue ahead
/// of its work, so the ring overwrites it first.
Nanos DeviceActivity::first_work_in_ring() const {
  std::vector<std::uint64_t> launched;
  for (const auto& [tid, calls] : calls_)
    std::ranges::transform(calls, std::back_inserter(launched), &trace::Slice::link);
  std::ranges::sort(launched);
  const auto has_launch = [&launched](const trace::Slice& item) {
    return launched.empty() || std::ranges::binary_search(launched, item.link);
  };
  Nanos first = trace::kAllTime.end;
  Nanos last = trace::kAllTime.start;
  for (const auto& [key, work] : streams_) {
    if (key.second == format::kNoStream) continue;
    const auto in_ring = std::ranges::lower_bound(work, ring_from_, {}, &trace::Slice::start);
    // A snapshot may have kept the launches of some earlier work.
    const auto middle = in_ring + ((work.end() - in_ring) / 2);
    const auto last_without =
        std::find_if_not(std::reverse_iterator(middle), std::reverse_iterator(in_ring), has_launch);
    const auto found = std::find_if(last_without.base(), work.end(), has_launch);
    if (found != work.end()) first = std::min(first, found->start);
    last = std::max(last, work.back().start);
  }
  // If no work has its launch, use the last. Otherwise the process would seem to have no GPU, and
  // its work would be missing from the totals.
  return first == trace::kAllTime.end && last != trace::kAllTime.start ? last : first;
}

void DeviceActivity::add_tracks(const EventIndex& index, const ClockMap& clock,
                                trace::Process& process) {
  const auto add_track = [&process](trace::Track track) {
    track.id = static_cast<std::uint32_t>(process.tracks.size());
    return process.tracks.emplace_back(std::move(track)).id;
  };
  const auto cover = [&process](const Slices& slices) {
    process.time.start = std::min(process.time.start, slices.front().start);
    process.time.end =
        std::max(process.time.end, std::ranges::max(slices, {}, &trace::Slice::end).end);
  };
  for (auto& [tid, calls] : calls_) {
    cover(calls);
    std::map<Nanos, std::uint32_t> threads;
    if (const auto known = index.by_tid.find(tid); known != index.by_tid.end()) {
      for (const std::uint32_t at : known->second) {
        const std::vector<SegmentIndex>& segments = index.threads[at].segments;
        threads[clock(segments.empty() ? 0 : segments.front().start)] = at;
      }
    }
    if (threads.empty()) threads[0] = add_track({.tid = tid, .complete_from = complete_from_});
    if (threads.size() == 1) {
      by_track_[threads.begin()->second] = std::move(calls);
      continue;
    }
    for (const trace::Slice& call : calls) by_track_[owner_at(threads, call.start)].push_back(call);
  }
  for (auto& [key, work] : streams_) {
    cover(work);
    // Kineto's number for what belongs to no stream, such as a wait for the whole device.
    const std::int64_t number = key.second == format::kNoStream ? -1 : std::int64_t{key.second};
    by_track_[add_track({.kind = trace::TrackKind::kStream,
                         .tid = number,
                         .device = key.first,
                         .name = fmt::format("stream {}", number),
                         .complete_from = complete_from_})] = std::move(work);
  }
  calls_.clear();
  streams_.clear();
}

std::span<const trace::Slice> DeviceActivity::slices_of(const trace::Track& track) const {
  const auto found = by_track_.find(track.id);
  return found == by_track_.end() ? std::span<const trace::Slice>() : found->second;
}

void merge_slices(std::span<const trace::Slice> extra, const trace::BatchSink& sink,
                  const std::function<void(const trace::BatchSink&)>& scan) {
  if (extra.empty()) return scan(sink);
  trace::Batcher merged(sink);
  scan([&](const trace::SliceBatch& batch) {
    for (std::size_t row = 0; row < batch.size(); ++row) {
      const trace::Slice slice = batch[row];
      for (; !extra.empty() && comes_before(extra.front(), slice); extra = extra.subspan(1)) {
        merged.add(extra.front());
      }
      merged.add(slice);
    }
  });
  for (const trace::Slice& slice : extra) merged.add(slice);
  merged.flush();
}

}  // namespace tracewick::readers::wick
