#include "trace/gpu/launches.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "trace/gpu/launch_scan.hpp"
#include "trace/gpu/step_ends.hpp"
#include "trace/merge_runs.hpp"

namespace tracewick::trace::gpu {
namespace {

constexpr auto kLinkAndStart = [](const Launch& launch) {
  return std::pair(launch.link, launch.time.start);
};
auto thread_and_start(const WaitCall& call) { return std::pair(call.thread, call.time.start); }

/// Where ids are reused, as in traces joined end to end, the last launch before the work counts.
/// Ids mostly rise along a stream, so the search spreads out from `near`, the previous answer.
std::uint32_t launch_of(const Work& item, const std::vector<Launch>& list, std::size_t near) {
  const std::pair wanted(item.link, item.time.start);
  auto first = list.begin();
  auto last = list.end();
  if (near < list.size() && kLinkAndStart(list[near]) <= wanted) {
    first += static_cast<std::ptrdiff_t>(near);
    std::ptrdiff_t reach = 2;
    while (reach < last - first && kLinkAndStart(first[reach]) <= wanted) reach *= 2;
    last = first + std::min(reach, last - first);
  }
  auto found = std::ranges::upper_bound(first, last, wanted, {}, kLinkAndStart);
  if (found != list.begin() && std::prev(found)->link == item.link) --found;
  if (found == list.end() || found->link != item.link) return kNone;
  return static_cast<std::uint32_t>(found - list.begin());
}

/// A stream runs its work in the order of issue, so work without a launch was issued no later
/// than the next that has one, and not while the loop was waiting.
void set_issue_times(Stream& stream, const Launches& launches, Nanos trace_start) {
  Nanos latest = kAllTime.end;
  for (Work& item : std::views::reverse(stream.work)) {
    latest = std::min(latest, item.time.start);
    if (const Launch* launch = launches.of(item)) {
      latest = std::min(latest, launch->time.start);
    } else if (const WaitCall* wait = launches.last_wait(launches.loop, latest);
               wait != nullptr && wait->time.contains(latest)) {
      latest = wait->time.start - 1;
    }
    item.issued = latest;
  }
  // Work still queued ahead of the stream's first launch is left over from before the record.
  const auto first =
      std::ranges::find_if(stream.work, [](const Work& item) { return item.launch != kNone; });
  if (first == stream.work.begin() || first == stream.work.end()) return;
  if (std::prev(first)->time.start <= first->issued) return;
  for (Work& item : std::ranges::subrange(stream.work.begin(), first)) {
    item.issued = std::min(item.issued, trace_start - 1);
  }
}

/// Even an asynchronous copy blocks when the host's memory is pageable.
bool blocks_host(const Names& names, const Launch& launch, const Work& copy) {
  if (copy.time.end > launch.time.end || names.category(copy.name) != Category::kMemcpy) {
    return false;
  }
  return names.role(launch.name) == Role::kBlockingCopy || names.role(copy.name) != Role::kNone;
}

// The driver does not say when a launch waits for room. CUDA's queue holds about 1,020 launches.
constexpr std::size_t kDeepQueue = 512;
constexpr Nanos kLongLaunch = 15'000;

/// A capture that ends with a full queue lacks the kernels of its last launches.
void add_last_waiting_launches(const DeviceWork& work, Launches& launches) {
  if (launches.list.empty()) return;
  const auto start = [](const Launch& launch) { return launch.time.start; };
  const Nanos last_issued = std::ranges::max(launches.list, {}, start).time.start;
  std::ranges::sort(launches.without_work, {}, start);
  std::size_t unrecorded = 0;
  for (Launch launch : std::exchange(launches.without_work, {})) {
    if (launch.time.start <= last_issued) continue;
    std::size_t queued = unrecorded++;
    if (launch.time.length() <= kLongLaunch) continue;
    bool is_busy = false;
    for (const Stream& stream : work.streams) {
      const auto next = std::ranges::lower_bound(stream.work, launch.time.end, {},
                                                 [](const Work& item) { return item.time.start; });
      queued += stream.work.end() - next;
      is_busy = is_busy || stream.work.back().time.end > launch.time.start;
    }
    launch.met_full_queue = is_busy && queued >= kDeepQueue;
    if (launch.met_full_queue) launches.list.push_back(launch);
  }
}

void mark_full_queue(const Stream& stream, Launches& launches) {
  for (std::size_t at = kDeepQueue; at < stream.work.size(); ++at) {
    if (stream.work[at].launch == kNone) continue;
    Launch& launch = launches.list[stream.work[at].launch];
    const Work& ahead = stream.work[at - kDeepQueue];
    if (launch.time.length() > kLongLaunch && ahead.link != launch.link &&
        ahead.time.start > launch.time.end) {
      launch.met_full_queue = true;
    }
  }
}

/// Fills in each work's `launch` and `issued`.
Launches find_launches(const Part& part, const Process& process, DeviceWork& work) {
  Launches launches = scan_for_launches(part, process, work);
  add_last_waiting_launches(work, launches);
  merge_runs(launches.list, kLinkAndStart);
  for (Stream& stream : work.streams) {
    std::uint32_t previous = kNone;
    for (Work& item : stream.work) {
      if (item.link != 0) previous = item.launch = launch_of(item, launches.list, previous);
      const Launch* const launch = launches.of(item);
      if (launch != nullptr && blocks_host(part.names, *launch, item)) {
        launches.host_waits.push_back({launch->time, launch->link, launch->thread, &item});
      }
    }
    mark_full_queue(stream, launches);
  }
  // A blocking copy can be listed twice, once for its name and once for its work. The entry with
  // the work is kept.
  std::ranges::sort(launches.host_waits, {}, [](const WaitCall& call) {
    return std::pair(thread_and_start(call), call.work == nullptr);
  });
  launches.host_waits.erase(std::ranges::unique(launches.host_waits, {}, thread_and_start).begin(),
                            launches.host_waits.end());
  for (Stream& stream : work.streams) set_issue_times(stream, launches, process.time.start);
  std::ranges::sort(launches.stream_waits, {},
                    [](const WaitCall& call) { return call.time.start; });
  std::ranges::sort(launches.event_records, {}, &WaitCall::link);
  std::ranges::sort(launches.backward, {}, [](const TimedName& call) { return call.time.start; });
  return launches;
}

}  // namespace

const WaitCall* Launches::last_wait(ThreadIndex thread, Nanos time) const {
  const auto after =
      std::ranges::lower_bound(host_waits, std::pair(thread, time), {}, thread_and_start);
  if (after == host_waits.begin() || std::prev(after)->thread != thread) return nullptr;
  return &*std::prev(after);
}

std::unique_ptr<Activity> read_activity(const Part& part, Process& process) {
  auto activity = std::make_unique<Activity>(Activity{read_device_work(part, process)});
  DeviceWork& work = activity->work;
  if (work.streams.empty()) return nullptr;
  activity->launches = find_launches(part, process, work);
  work.find_gaps(process);
  if (!std::exchange(process.steps.follow_gpu, true)) {
    extend_steps(process.steps, work);
    classify_steps(process);
  }
  return activity;
}

}  // namespace tracewick::trace::gpu
