#include "trace/gpu/device_work.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "trace/merge_runs.hpp"

namespace tracewick::trace::gpu {
namespace {

SyncNote note_of(const Details& details, const Track& track, const Slice& slice) {
  SyncNote note{slice.link, track.device, track.tid};
  // Kineto writes -1 for an event whose recording it did not see.
  const auto known = [&](std::string_view key) {
    const std::optional<std::int64_t> value = details.integer(slice.detail, key);
    return value >= 0 ? value : std::nullopt;
  };
  note.awaited_stream = details.text(slice.detail, "cuda_sync_kind") == "Stream Sync"
                            ? track.tid
                            : known("wait_on_stream");
  note.event_record = known("wait_on_cuda_event_record_corr_id");
  return note;
}

void put_in_order(std::vector<Work>& work) {
  // Tracks put the longer of two equal starts first, as suits a call stack but not a queue.
  const auto times = [](const Work& item) { return std::pair(item.time.start, item.time.end); };
  merge_runs(work, times);
  std::uint32_t latest = kNone;
  for (std::uint32_t at = 0; at < work.size(); ++at) {
    work[at].behind = latest;
    if (latest == kNone || work[at].time.end >= work[latest].time.end) latest = at;
  }
}

std::vector<Device> devices_of(const std::vector<Stream>& streams) {
  std::map<std::int64_t, std::vector<const Work*>> by_id;
  std::map<std::int64_t, std::size_t> sizes;
  for (const Stream& stream : streams) sizes[stream.device] += stream.work.size();
  for (const Stream& stream : streams) {
    std::vector<const Work*>& all = by_id[stream.device];
    all.reserve(sizes[stream.device]);
    for (const Work& item : stream.work) all.push_back(&item);
  }
  std::vector<Device> devices;
  for (auto& [id, all] : by_id) {
    const auto start = [](const Work* item) { return item->time.start; };
    merge_runs(all, start);
    Interval span = all.front()->time;
    for (const Work* item : all) span.end = std::max(span.end, item->time.end);
    devices.push_back({id, span, std::move(all)});
  }
  return devices;
}

}  // namespace

WorkKind kind_of_work(const Names& names, NameId name) {
  if (names.category(name) != Category::kKernel) return WorkKind::kCopy;
  return names.role(name) == Role::kCommunication ? WorkKind::kCommunication : WorkKind::kCompute;
}

Nanos Stream::own_time(const Work& item) const {
  const Work* const earlier = before(item);
  if (earlier == nullptr) return item.time.length();
  return item.time.shared_with({earlier->time.end, item.time.end});
}

const Work* Stream::last_issued_before(Nanos time) const {
  const auto after = std::ranges::lower_bound(work, time, {}, &Work::issued);
  if (after == work.begin()) return nullptr;
  const Work& last = *std::prev(after);
  const Work* const earlier = before(last);
  return earlier != nullptr && earlier->time.end > last.time.end ? earlier : &last;
}

std::pair<Nanos, const Work*> DeviceWork::caught_up(Nanos time) const {
  std::pair<Nanos, const Work*> latest{time, nullptr};
  for (const Stream& stream : streams) {
    const Work* const last = stream.last_issued_before(time);
    if (last != nullptr && last->time.end >= latest.first) latest = {last->time.end, last};
  }
  return latest;
}

bool DeviceWork::holds(Interval host) const {
  const auto gap = std::ranges::upper_bound(unheard, host.start, {}, &Interval::end);
  return host.start >= complete_from && (gap == unheard.end() || gap->start >= host.end);
}

Nanos DeviceWork::unseen_within(Interval time) const {
  Nanos shared = 0;
  for (auto gap = std::ranges::upper_bound(unseen, time.start, {}, &Interval::end);
       gap != unseen.end() && gap->start < time.end; ++gap)
    shared += gap->shared_with(time);
  return shared;
}

void DeviceWork::find_gaps(const Process& process) {
  const auto add = [](std::vector<Interval>& gaps, Interval gap) {
    if (!gaps.empty() && gap.start <= gaps.back().end) {
      gaps.back().end = std::max(gaps.back().end, gap.end);
    } else if (gap.start < gap.end) {
      gaps.push_back(gap);
    }
  };
  for (const Gap& gap : process.omissions.gaps) {
    if (!gap.lacks_gpu && !gap.paused) continue;
    // If steps were overwritten, so were the budget's earlier gaps. The first gap that is left then
    // counts from the start of the process.
    const bool is_open = unheard.empty() && gap.lacks_gpu && process.history.steps_were_overwritten;
    const Nanos start = is_open ? process.time.start : gap.time.start;
    Nanos issued = std::max(gap.time.end, process.time.end);
    Nanos begun = issued;
    for (const Stream& stream : streams) {
      auto next = std::ranges::lower_bound(stream.work, gap.time.end, {}, &Work::issued);
      // The capture may resume late or not at all, and work from the gap may still be reported.
      // Only a launch proves that the capture is on again.
      while (gap.lacks_gpu && next != stream.work.end() && next->launch == kNone) ++next;
      if (next == stream.work.end()) continue;
      issued = std::min(issued, next->issued);
      begun = std::min(begun, next->time.start);
    }
    add(unheard, {start, issued});
    add(unseen, {caught_up(start).first, begun});
  }
}

DeviceWork read_device_work(const Part& part, const Process& process) {
  DeviceWork result;

  for (const Track& track : process.tracks) {
    if (track.kind != TrackKind::kStream) continue;

    const auto position = static_cast<std::uint32_t>(result.streams.size());
    Stream stream{track.device, track.tid};
    stream.work.reserve(track.known_size);
    result.complete_from = std::max(result.complete_from, track.complete_from);
    part.for_each_slice(track, [&](const Slice& slice) {
      const Category category = part.names.category(slice.name);
      if (category == Category::kDeviceSync && slice.link != 0) {
        result.notes.push_back(note_of(part.details, track, slice));
      } else if (is_device_work(category) && !slice.has(flag::kInstant | flag::kOpen)) {
        (slice.start < track.complete_from ? result.in_snapshots : stream.work)
            .push_back({.time = slice.interval(),
                        .link = slice.link,
                        .name = slice.name,
                        .detail = slice.detail,
                        .stream = position,
                        .kind = kind_of_work(part.names, slice.name)});
      }
    });
    if (stream.work.empty()) continue;
    put_in_order(stream.work);
    result.streams.push_back(std::move(stream));
  }
  std::ranges::sort(result.notes, {}, &SyncNote::link);
  result.devices = devices_of(result.streams);
  return result;
}

}  // namespace tracewick::trace::gpu
