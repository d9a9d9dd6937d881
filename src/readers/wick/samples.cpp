#include "readers/wick/samples.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>

#include "readers/wick/sparse_streams.hpp"

namespace tracewick::readers::wick {
namespace {

/// Only the latest passes are kept. A week of them would take more memory than everything else.
constexpr std::size_t kMostPasses = 16384;

/// A value that is damaged, or from a later release, becomes the first enumerator.
template <typename Enum>
Enum enumerator(std::uint8_t stored, Enum last) {
  return stored > static_cast<std::uint8_t>(last) ? Enum{} : static_cast<Enum>(stored);
}

}  // namespace

bool SampleRecords::add(unsigned type, std::string_view payload) {
  using format::take;
  if (type == format::Samples::kType) {
    take<format::Samples>(payload);
    if (const auto figures = take<format::SampleFigures>(payload))
      figures_ = std::make_unique<format::SampleFigures>(*figures);
  } else if (type == format::Stacks::kType) {
    take<format::Stacks>(payload);
    stacks_.clear();
    while (const auto stack = take<format::SampledStack>(payload)) {
      if (stack->depth != 0 && stack->depth <= stack->frames.size()) stacks_.push_back(*stack);
    }
  } else if (type == format::Batch::kType) {
    if (passes_.size() == 2 * kMostPasses)
      passes_.erase(passes_.begin(), passes_.begin() + kMostPasses);
    Pass& pass = passes_.emplace_back(take<format::Batch>(payload).value_or(format::Batch{}).time);
    for (std::int64_t& size : pass.sizes) {
      const auto stored = take<std::int64_t>(payload);
      size = stored.value_or(0);
      if (stored) ++pass.dimensions;
    }
  } else {
    return false;
  }
  return true;
}

trace::Samples SampleRecords::resolve(const ClockMap& clock) const {
  if (!figures_) return {};
  const format::SampleFigures& stored = *figures_;
  const format::ThreadClocks& clocks = stored.clocks;
  trace::Samples samples{
      .clocks = {clocks.wall_ns, clocks.cpu_ns, clocks.runnable_ns, clocks.throttled_ns,
                 clocks.stopped_ns, clocks.other_threads_cpu_ns},
      .of_steps = stored.of_steps != 0,
      .steps = stored.steps,
      .slow_steps = stored.slow_steps,
      .cores = stored.cores,
      .quota_millicores = stored.quota_millicores,
      .torch_threads = stored.torch_threads,
      .debug_modes = stored.debug_modes,
      .hidden = stored.hidden};
  if (const format::RunningLine& line = stored.line; line.call_start != 0) {
    samples.line = {clock(line.call_start), clock(line.since), clock(line.seen),
                    static_cast<std::uint32_t>(line.line)};
  }
  return samples;
}

void SampleRecords::add_sites(const NameMap& ids, const trace::Names& names,
                              trace::Samples& samples) const {
  if (!figures_) return;
  std::unordered_map<trace::NameId, std::uint32_t> positions;
  const auto position_of = [&](format::NameId id) {
    const auto [position, is_new] = positions.try_emplace(ids[id], samples.names.size());
    if (is_new) samples.names.push_back(names[position->first]);
    return position->second;
  };
  for (const format::SampledSite& stored : figures_->sites) {
    if (stored.samples == 0) continue;
    const format::SiteKey& key = stored.key;
    trace::Site& site = samples.sites.emplace_back(trace::Site{
        .other_tid = stored.other_tid,
        .context = enumerator(key.context, trace::Context::kProfiler),
        .within = enumerator(key.within, trace::Context::kBackward),
        .work = enumerator(key.work, trace::Work::kOpenWait),
        .state = enumerator(key.state, trace::ThreadState::kBackground),
        .call = enumerator(key.call, trace::WaitCall::kFileLock),
        .samples = stored.samples,
        .time = stored.time_ns,
        .slow = stored.slow_ns,
        .recurrence = {stored.runs, stored.first_run, stored.last_run, stored.least_gap}});
    for (const auto& [name, line] : key.frames) {
      if (name != 0) site.frames.push_back({position_of(name), line});
    }
    if (key.callee != 0) site.callee = position_of(key.callee);
    if (key.other.name != 0) site.other = {position_of(key.other.name), key.other.line};
  }
}

std::vector<trace::SampledStack> SampleRecords::stacks(
    const ClockMap& clock, const std::function<trace::Name(format::NameId)>& name_of) const {
  std::vector<trace::SampledStack> found;
  for (const format::SampledStack& stored : stacks_) {
    trace::SampledStack& stack =
        found.emplace_back(trace::SampledStack{stored.tid, clock(stored.seen)});
    for (const auto& [since, name] : std::span(stored.frames).first(stored.depth))
      stack.frames.push_back(
          {name_of(static_cast<format::NameId>(name)), std::min(clock(since), stack.seen)});
  }
  return found;
}

std::vector<trace::Batch> SampleRecords::batches(const ClockMap& clock,
                                                 const trace::Steps& steps) const {
  // These limits keep the sums of a damaged file in range.
  constexpr double kMostElements = 0x1p50;
  constexpr std::int64_t kMostRows = std::int64_t{1} << 40U;
  std::vector<trace::Batch> found;
  double sum = 0;
  double count = 0;
  for (const Pass& pass : passes_) {
    const std::optional<std::size_t> at = steps.index_at(clock(pass.time));
    if (!at) continue;
    if (const std::int64_t step = steps.list[*at].number;
        found.empty() || found.back().step != step) {
      found.push_back({step});
      sum = count = 0;
    }
    const auto sizes = std::span(pass.sizes).first(pass.dimensions);
    double elements = 1;
    for (const std::int64_t size : sizes) elements *= static_cast<double>(size);
    sum += std::clamp(elements, 0.0, kMostElements);
    found.back().rows += sizes.empty() ? 0 : std::clamp<std::int64_t>(sizes[0], 0, kMostRows);
    ++found.back().passes;
    found.back().sizes.assign(sizes.begin(), sizes.end());
    found.back().elements = std::llround(sum / ++count);
  }
  return found;
}

}  // namespace tracewick::readers::wick
