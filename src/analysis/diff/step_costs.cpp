#include "analysis/diff/step_costs.hpp"

#include <algorithm>
#include <numeric>

#include "trace/join.hpp"

namespace tracewick::analysis {

namespace {

std::vector<trace::Step> after_warm_up(const trace::Process& process) {
  std::vector<trace::Step> steps = process.steps.list;
  std::erase_if(steps,
                [](const trace::Step& step) { return step.kind == trace::StepKind::kWarmUp; });
  return steps;
}

}  // namespace

void StepTally::Batches::add(Interval time, std::size_t batch) {
  stretches_.back().time.end = time.start;
  if (stretches_.back().time.start >= time.start) stretches_.pop_back();
  stretches_.push_back({time, batch});
  stretches_.push_back({{time.end, trace::kAllTime.end}, kOutside});
}

std::span<const StepTally::Batches::Stretch> StepTally::Batches::from(Nanos time) {
  if (!stretches_[recent_].time.contains(time)) {
    const auto found = std::ranges::upper_bound(stretches_, time, {},
                                                [](const Stretch& one) { return one.time.end; });
    recent_ = std::min<std::size_t>(found - stretches_.begin(), stretches_.size() - 1);
  }
  return std::span(stretches_).subspan(recent_);
}

StepTally::StepTally(const trace::Part& part, const trace::Process& process, const StepCosts& known)
    : tallies_(2 * part.names.size()) {
  std::vector<trace::Step> steps = after_warm_up(process);
  is_loop_ = !steps.empty();
  if (!is_loop_ && !known.loops.empty()) {
    const auto own = known.loops.find(process.rank);
    steps = (own == known.loops.end() ? known.loops.begin() : own)->second.steps;
  }
  // Snapshots keep the slow steps, which would bias a mean.
  const trace::Track* const loop = process.loop_thread();
  std::erase_if(steps, [loop](const trace::Step& step) {
    return step.events != trace::StepEvents::kWhole ||
           (loop != nullptr && step.time.start < loop->complete_from);
  });
  std::vector<double> times;
  times.reserve(steps.size());
  for (const trace::Step& step : steps) times.push_back(static_cast<double>(step.time.length()));
  sizes_ = batch_sizes(steps.size(), period_of(times));
  auto step = steps.begin();
  for (std::size_t batch = 0; batch < sizes_.size(); ++batch) {
    for (std::size_t left = sizes_[batch]; left > 0; --left, ++step) {
      by_time_.add(step->time, batch);
      by_issue_.add(step->host, batch);
    }
  }
}

void StepTally::called(const trace::Slice& slice, bool in_loop) {
  ++tally_of(slice.name, in_loop).calls[by_issue_.from(slice.start).front().batch];
}

void StepTally::ran_by_itself(trace::NameId name, Interval time, bool in_loop) {
  Tally& tally = tally_of(name, in_loop);
  for (const auto& [stretch, batch] : by_time_.from(time.start)) {
    tally.times[batch] += time.shared_with(stretch);
    if (stretch.end >= time.end) break;
  }
}

void StepTally::add_device_work(const trace::gpu::DeviceWork& work) {
  for (const trace::gpu::Stream& stream : work.streams) {
    for (const trace::gpu::Work& item : stream.work) {
      const std::size_t batch = by_issue_.from(item.issued).front().batch;
      Tally& tally = tally_of(item.name, true);
      ++tally.calls[batch];
      tally.times[batch] += item.time.length();
    }
  }
}

StepTally::Tally& StepTally::tally_of(trace::NameId name, bool in_loop) {
  std::unique_ptr<Tally>& tally = tallies_[(2 * std::size_t{name}) + (in_loop ? 0 : 1)];
  if (!tally) tally = std::make_unique<Tally>();
  return *tally;
}

void StepCosts::add_loop(const trace::Process& process) {
  if (loops.contains(process.rank)) return;
  if (std::vector<trace::Step> steps = after_warm_up(process); !steps.empty())
    loops[process.rank] = {std::move(steps)};
}

void StepCosts::add_loops(const trace::Part& part) {
  for (const trace::Process& process : part.processes) add_loop(process);
}

void StepCosts::add(const Input& input) {
  if (input.tally == nullptr) return;
  const StepTally& all = *input.tally;
  const trace::Names& names = input.part.names;
  add_loop(input.process);
  if (all.is_loop_) parts_with_loops.push_back(input.number.index);
  if (all.is_loop_ && !all.sizes_.empty()) batches.push_back(all.sizes_.size());
  const auto steps = static_cast<double>(std::reduce(all.sizes_.begin(), all.sizes_.end()));
  for (std::size_t at = 0; at < all.tallies_.size(); ++at) {
    if (!all.tallies_[at]) continue;
    const auto& [calls, times] = *all.tallies_[at];
    const auto id = static_cast<trace::NameId>(at / 2);
    // The work that these wait for has rows of its own.
    const bool only_waits =
        (input.gpu != nullptr && waits_for_gpu(names.role(id))) ||
        (names.role(id) == trace::Role::kRunsBackward && input.host.whole.backward_elsewhere != 0);
    Subject subject{lasting(names[id]), at % 2 != 0 || only_waits};
    Cost whole{static_cast<double>(std::reduce(times.begin(), times.end())),
               static_cast<double>(std::reduce(calls.begin(), calls.end()))};
    Cost cost = Cost{whole.time - static_cast<double>(times.back()),
                     whole.calls - static_cast<double>(calls.back())} /
                std::max(steps, 1.0);
    trace::join(in_all[subject], whole);
    if (cost.time == 0 && cost.calls == 0) continue;
    std::vector<double> samples;
    samples.reserve(all.sizes_.size());
    for (std::size_t batch = 0; batch < all.sizes_.size(); ++batch) {
      samples.push_back(static_cast<double>(times[batch]) / static_cast<double>(all.sizes_[batch]));
    }
    cost.error = error_of_mean(samples);
    cost.typical = typical_of(std::move(samples));
    subject.background |= !all.is_loop_ && !is_device_work(names.category(id));
    trace::join(per_step[subject], cost);
  }
}

}  // namespace tracewick::analysis
