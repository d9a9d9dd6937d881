#include "trace/samples.hpp"

#include <algorithm>
#include <array>

namespace tracewick::trace {
namespace {

constexpr std::size_t kMostSites = 1024;
constexpr std::int64_t kMostSamples = std::int64_t{1} << 40U;

void keep_within(std::int64_t& value, std::int64_t most) {
  value = std::clamp<std::int64_t>(value, 0, most);
}

}  // namespace

std::string_view label_of(Context context) {
  constexpr auto kContexts = std::to_array<std::string_view>(
      {"own", "import", "functional", "optimizer", "forward", "backward", "own_in_model",
       "anomaly_check", "gpu_wait", "collective", "checkpoint", "data", "loader_restart", "gc",
       "compile", "profiler"});
  static_assert(kContexts.size() == static_cast<std::size_t>(Context::kProfiler) + 1);
  return kContexts[static_cast<std::size_t>(context)];
}

std::string_view label_of(Work work) {
  constexpr auto kWorks = std::to_array<std::string_view>(
      {"python", "torch_python", "tiny_operator", "operator", "open_wait"});
  static_assert(kWorks.size() == static_cast<std::size_t>(Work::kOpenWait) + 1);
  return kWorks[static_cast<std::size_t>(work)];
}

std::string_view label_of(ThreadState state) {
  constexpr auto kStates = std::to_array<std::string_view>(
      {"unknown", "running", "blocked", "gil", "page_fault", "background"});
  static_assert(kStates.size() == static_cast<std::size_t>(ThreadState::kBackground) + 1);
  return kStates[static_cast<std::size_t>(state)];
}

std::string_view label_of(WaitCall call) {
  constexpr auto kCalls = std::to_array<std::string_view>(
      {"other", "sleep", "select", "poll", "read", "write", "fsync", "open", "connect", "send",
       "recv", "waitpid", "futex", "flock"});
  static_assert(kCalls.size() == static_cast<std::size_t>(WaitCall::kFileLock) + 1);
  return kCalls[static_cast<std::size_t>(call)];
}

FrameFacts facts_of(const Name& name, Meaning meaning) {
  switch (name.category) {
    case Category::kFunction:
      return spellings::facts_of_function(name.text, name.file, meaning);
    case Category::kOperator:
    case Category::kRuntimeCall:
    case Category::kDriverCall:
      return spellings::facts_of_operator(meaning.role);
    case Category::kGarbageCollection:
      return {Context::kGc};
    case Category::kCompile:
      return {Context::kCompile};
    default:
      return {spellings::context_of_role(meaning.role)};
  }
}

void Samples::mend() {
  constexpr Nanos kLongestClockTime = 10 * kYear;
  constexpr Nanos kLongestSiteTime = kYear / 4;  // The sum over `kMostSites` cannot overflow.
  keep_within(clocks.wall, kLongestClockTime);
  Nanos rest = clocks.wall;
  for (Nanos* const time : {&clocks.cpu, &clocks.throttled, &clocks.runnable, &clocks.stopped}) {
    keep_within(*time, rest);
    rest -= *time;
  }
  keep_within(clocks.other_threads_cpu, kLongestClockTime);
  for (std::int64_t* const count : {&steps, &cores, &quota_millicores, &torch_threads})
    keep_within(*count, kMostSamples);
  keep_within(slow_steps, steps);
  sites.resize(std::min(sites.size(), kMostSites));
  std::erase_if(sites, [this](const Site& site) {
    const auto is_unknown = [this](const SiteFrame& frame) { return frame.name >= names.size(); };
    return site.samples <= 0 || site.time <= 0 || site.frames.size() > kMostSiteFrames ||
           std::ranges::any_of(site.frames, is_unknown) || site.callee >= names.size() ||
           (site.other && is_unknown(*site.other));
  });
  for (Site& site : sites) {
    // A calibration is a part of what recording its caller costs.
    if (site.callee && names[*site.callee].text == spellings::kCalibratedCall) site.callee.reset();
    keep_within(site.samples, kMostSamples);
    keep_within(site.time, kLongestSiteTime);
    keep_within(site.slow, site.time);
    keep_within(site.recurrence.runs, kMostSamples);
    keep_within(site.recurrence.last_step, kMostSamples);
    keep_within(site.recurrence.first_step, site.recurrence.last_step);
  }
}

}  // namespace tracewick::trace
