#include "analysis/causes/loop_states.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <utility>

#include "analysis/causes/tally.hpp"

namespace tracewick::analysis {
namespace {

using trace::Site;
using trace::ThreadState;

constexpr std::size_t kMostBackgroundRows = 4;
constexpr Nanos kBackgroundOneIn = 100;
constexpr Nanos kUnseenStopsForEachSeen = 10;

/// The labels of the bits, lowest first.
constexpr auto kDebugModes = std::to_array<std::string_view>(
    {"anomaly_detection", "launch_blocking", "distributed_debug", "tracemalloc", "python_tracer",
     "torch_profiler", "tracemalloc_stacks"});
constexpr auto kHiddenThings =
    std::to_array<std::string_view>({"run_queue", "system_calls", "lines"});

std::string listed_bits(std::uint32_t bits, std::span<const std::string_view> labels) {
  std::string text;
  for (std::size_t at = 0; at < labels.size(); ++at) {
    if (((bits >> at) & 1U) != 0) text.append(text.empty() ? "" : ",").append(labels[at]);
  }
  return text;
}

std::string name_of_thread(const trace::Process& process, std::int64_t tid) {
  for (const trace::Track& track : process.tracks) {
    if (track.kind == trace::TrackKind::kThread && track.tid == tid && !track.name.empty())
      // Python names a thread `Thread-1 (drain)`. The function is shown separately, so it is cut.
      return track.name.substr(
          0, track.name.starts_with("Thread-") ? track.name.find(" (") : std::string::npos);
  }
  return std::to_string(tid);
}

/// A function that another thread ran while the loop was in some state.
struct OtherFunction {
  trace::SiteFrame frame;
  std::int64_t tid = 0;
  Nanos time = 0;
};
std::vector<OtherFunction> other_functions(const trace::Samples& samples, ThreadState state) {
  std::map<std::uint32_t, std::pair<OtherFunction, Tally<std::uint32_t>>> by_name;
  for (const Site& site : samples.sites) {
    if (site.state != state || !site.other) continue;
    auto& [sum, lines] = by_name[site.other->name];
    if (site.other->line != 0) lines[site.other->line] += site.time;
    sum = {{site.other->name, lines.largest().value_or(0)}, site.other_tid, sum.time + site.time};
  }
  std::vector<OtherFunction> all;
  all.reserve(by_name.size());
  for (const auto& [name, entry] : by_name) all.push_back(entry.first);
  return ranked(std::move(all), &OtherFunction::time);
}

}  // namespace

StateTimes state_times(const trace::Samples& samples) {
  const trace::ThreadClocks& clocks = samples.clocks;
  Tally<ThreadState> sampled;
  Nanos all_sampled = 0;
  for (const Site& site : samples.sites) {
    if (site.state == ThreadState::kBackground) continue;
    sampled[site.state] += site.time;
    all_sampled += site.time;
  }
  const Nanos awake = clocks.wall - clocks.stopped - clocks.throttled;
  const Nanos rest = awake - clocks.cpu - clocks.runnable;
  const Nanos seen_asleep = sampled[ThreadState::kBlocked] + sampled[ThreadState::kGil] +
                            sampled[ThreadState::kPageFault];
  // The clocks say how long the thread slept, and the samples say why. Sleep beyond 1.5 times what
  // the samples saw counts as unknown.
  const Nanos asleep = std::min(rest, 3 * share_of(awake, seen_asleep, all_sampled) / 2);
  // The wait for a core is blamed on the process's other threads, in proportion to their share of
  // the CPU time that the loop left free.
  const Nanos others_room = std::max<Nanos>(
      1, share_of(clocks.wall, std::max<std::int64_t>(1, samples.cores), 1) - clocks.cpu);
  const Nanos own_threads =
      share_of(clocks.runnable, std::min(clocks.other_threads_cpu, others_room), others_room);
  StateTimes times{.computing_ns = clocks.cpu,
                   .gil_ns = share_of(asleep, sampled[ThreadState::kGil], seen_asleep),
                   .other_processes_ns = clocks.runnable - own_threads,
                   .own_threads_ns = own_threads,
                   .throttled_ns = clocks.throttled,
                   .stopped_ns = clocks.stopped,
                   .page_fault_ns = share_of(asleep, sampled[ThreadState::kPageFault], seen_asleep),
                   .unknown_ns = rest - asleep};
  times.blocked_ns = std::max<Nanos>(0, asleep - times.gil_ns - times.page_fault_ns);
  // A short stop shows only if the sampler was due during it. So if enough stops were seen, the
  // unknown time counts as stopped too.
  if (kUnseenStopsForEachSeen * times.stopped_ns >= times.unknown_ns)
    times.stopped_ns += std::exchange(times.unknown_ns, 0);
  return times;
}

Nanos sampled_span(const Input& input) {
  const trace::Process& process = input.process;
  // The samples began anew when the recorder found the thread that serves.
  if (process.steps.list.empty() && process.serving.worker_tid != 0)
    return std::min(process.time.length(), process.history.samples.clocks.wall);
  if (process.steps.list.empty()) return process.time.length();
  Nanos time = 0;
  if (input.history.first_listed_step == 0) {
    for (const trace::Step& step : process.steps.list)
      time += step.is_steady() ? step.time.length() : 0;
    return time;
  }
  for (const trace::Stretch& row : input.history.rows) {
    if (row.steady_steps != 0) time += row.duration - row.split.compile;
  }
  return time;
}

std::string other_threads_place(const trace::Process& process, trace::SiteFrame frame,
                                std::int64_t tid) {
  trace::Name name = process.history.samples.names[frame.name];
  if (frame.line != 0) name.line = frame.line;
  return located(name, 2) + " on thread " + name_of_thread(process, tid);
}

void LoopStates::add(const Input& input) {
  const trace::Process& process = input.process;
  const trace::Samples& samples = process.history.samples;
  const Nanos wall = samples.clocks.wall;
  const Nanos span = sampled_span(input);
  if (input.probes == nullptr || wall == 0 || span == 0 ||
      samples.of_steps == process.steps.list.empty())
    return;
  LoopStateRow& row =
      rows.emplace_back(LoopStateRow{.owner = input.owner(),
                                     .times = state_times(samples),
                                     .cores = unless_zero(samples.cores),
                                     .torch_threads = unless_zero(samples.torch_threads),
                                     .debug_modes = listed_bits(samples.debug_modes, kDebugModes),
                                     .hidden = listed_bits(samples.hidden, kHiddenThings),
                                     .shared_growth_bytes = samples.shared_growth_bytes,
                                     .kernel_ns = samples.kernel_ns,
                                     .faulted_bytes = samples.faulted_bytes});
  for (const trace::Stretch& stretch : input.history.rows) row.steps += stretch.steady_steps;
  for (const Site& site : samples.sites)
    row.samples += site.state == ThreadState::kBackground ? 0 : site.samples;
  trace::for_each_column(
      row.times, [&](Nanos& time) { row.duration_ns += time = share_of(time, span, wall); });
  if (samples.quota_millicores != 0)
    row.quota_cores = static_cast<double>(samples.quota_millicores) / 1000;
  if (const auto holders = other_functions(samples, ThreadState::kGil); !holders.empty())
    row.gil_holder = other_threads_place(process, holders[0].frame, holders[0].tid);

  std::vector<OtherFunction> busy = other_functions(samples, ThreadState::kBackground);
  std::erase_if(busy,
                [&](const OtherFunction& one) { return one.tid == process.serving.worker_tid; });
  busy.resize(std::min(busy.size(), kMostBackgroundRows));
  for (const auto& [frame, tid, time] : busy) {
    if (time < wall / kBackgroundOneIn) break;
    const trace::Name& name = samples.names[frame.name];
    threads.push_back({input.owner(), tid, name_of_thread(process, tid), name.text, name.file,
                       frame.line != 0 ? frame.line : name.line, share_of(time, span, wall)});
  }
}

void LoopStates::finish(Tables& tables) {
  tables.emplace_back("loop_states", std::move(rows));
  tables.emplace_back("background_threads",
                      ranked(std::move(threads), &BackgroundThreadRow::cpu_ns));
}

}  // namespace tracewick::analysis
