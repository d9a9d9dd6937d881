#include "sources/gpu/backlog.hpp"

#include <algorithm>

namespace tracewick::gpu {

void Backlog::Stream::offer(Evidence found) {
  if (!queue.empty() && (!evidence || found.time_ns < evidence->time_ns)) evidence = found;
}

void Backlog::note_finished(const tw_activity& work, bool is_kernel) {
  if (is_kernel) ++kernels_;
  Stream& stream = streams_[{work.device, work.stream}];
  if (work.end_ns > stream.last_end_ns) {
    stream.last_end_ns = work.end_ns;
    stream.last_link = work.link;
  }
  if (work.end_ns > stream.seen_ns) stream.offer({work.start_ns, work.link});
}

void Backlog::note_wait(const tw_activity& wait) {
  for (auto& [key, stream] : streams_) {
    const bool covers =
        key.first == wait.device && (wait.stream == ~0U || key.second == wait.stream);
    if (covers && !stream.queue.empty() && wait.start_ns >= stream.queue[0].launched_ns &&
        wait.end_ns > stream.seen_ns) {
      stream.offer({wait.end_ns, wait.link});
    }
  }
}

const Backlog::Launch* Backlog::launch_of(std::uint64_t link) const {
  const Launch& launch = launches_[link % launches_.size()];
  return launch.link == link && launch.tid != 0 ? &launch : nullptr;
}

bool Backlog::has_running(std::uint32_t device) const {
  return std::ranges::any_of(streams_, [device](const auto& entry) {
    return entry.first.first == device && entry.second.is_running();
  });
}

std::uint64_t Backlog::admit(std::int64_t now_ns) {
  constexpr std::size_t kLongestQueue = 4096;
  std::ranges::stable_sort(fresh_, {}, &tw_activity::link);
  std::uint64_t overtaken = 0;
  for (tw_activity work : std::exchange(fresh_, {})) {
    Stream& stream = streams_[{work.device, work.stream}];
    if (work.link < stream.last_link) {
      ++overtaken;
      continue;
    }
    const Launch* const launch = launch_of(work.link);
    work.tid = launch == nullptr ? 0 : launch->tid;
    std::int64_t launched_ns = stream.last_end_ns != 0 ? stream.last_end_ns : now_ns;
    if (launch != nullptr) launched_ns = launch->start_ns;
    // The device's oldest work must be running. The first on another stream may be waiting for it.
    if (work.start_ns == 0 && !has_running(work.device))
      work.start_ns = std::max(launched_ns, stream.last_end_ns);
    if (!stream.queue.empty()) {
      work.start_ns = 0;
      launched_ns = std::max(launched_ns, stream.queue.back().launched_ns);
    }
    if (stream.queue.size() < kLongestQueue) stream.queue.push_back({work, launched_ns});
    stream.seen_ns = now_ns;
    stream.kernels_seen = kernels_;
  }
  return overtaken;
}

/// If the evidence came over 1 ms after its call, it waited for the queue and so dates the end.
/// Otherwise the device may have been idle, and only the time up to the stall is certain.
std::int64_t Backlog::end_of(const Stream& stream) const {
  constexpr std::int64_t kLongestLatencyNs = 1'000'000;
  if (!stream.evidence) return stream.seen_ns;
  const Launch* const call = launch_of(stream.evidence->link);
  const bool waited =
      call != nullptr && stream.evidence->time_ns - call->start_ns > kLongestLatencyNs;
  return waited ? stream.evidence->time_ns : stream.seen_ns;
}

std::optional<std::vector<tw_activity>> Backlog::take_ended(bool all) {
  // A stream such as a graph's may never be used again. After this many kernels on other streams,
  // assume that its work has ended.
  constexpr std::uint64_t kKernelsOfProgress = 1000;
  std::optional<std::vector<tw_activity>> ended;
  for (auto& [key, stream] : streams_) {
    if (stream.queue.empty()) continue;
    if (!all && !stream.evidence && kernels_ - stream.kernels_seen < kKernelsOfProgress) continue;
    if (!ended) ended.emplace();
    if (stream.is_running()) {
      tw_activity& work = ended->emplace_back(stream.queue[0].work);
      work.end_ns = std::max(work.start_ns, end_of(stream));
      work.tid = 0;
      stream.last_end_ns = std::max(stream.last_end_ns, work.end_ns);
    }
    stream.queue = {};
    stream.evidence.reset();
  }
  if (!ended) return ended;
  // Drop the work that was only queued on a device where nothing runs any longer.
  for (auto& [key, stream] : streams_) {
    if (!stream.queue.empty() && !has_running(key.first)) stream.queue = {};
  }
  return ended;
}

std::vector<tw_unfinished> Backlog::list() const {
  std::vector<tw_unfinished> all;
  for (const auto& [key, stream] : streams_)
    all.insert(all.end(), stream.queue.begin(), stream.queue.end());
  std::ranges::stable_sort(all, {}, &tw_unfinished::launched_ns);
  return all;
}

}  // namespace tracewick::gpu
