#include "analysis/causes/probes.hpp"

#include <algorithm>
#include <cmath>

namespace tracewick::analysis {

using trace::Nanos;

Probes::Probes(const trace::Names& names, const trace::Process& process, std::size_t count)
    : names_(names), steps_(process.steps) {
  constexpr double kNearlyAll = 0.9;
  Nanos held = 0;
  for (std::size_t at = 0; at < steps_.list.size(); ++at) {
    const trace::Step& step = steps_.list[at];
    // Steps that a snapshot kept are unusual, and would bias the result.
    if (!step.is_steady() || step.events != trace::StepEvents::kWhole) continue;
    probed_steps_.push_back(at);
    held += step.time.length();
  }
  const trace::Samples& own = process.history.samples;
  Nanos unrecorded = 0;
  for (const trace::Estimate& estimate : process.omissions.estimates)
    unrecorded += std::max<Nanos>(0, estimate.self_in_steps);
  const double seen = static_cast<double>(probed_steps_.size()) *
                      (1 - (static_cast<double>(unrecorded) /
                            static_cast<double>(std::max<Nanos>(1, own.clocks.wall))));
  const bool has_better =
      own.of_steps && !own.sites.empty() && seen < kNearlyAll * static_cast<double>(own.steps);
  if (has_better || held <= 0 || count == 0) return;
  weight_ = std::max<Nanos>(1, held / static_cast<Nanos>(count));
  // Each probe has a pseudo-random place in its own slot, so that probes do not alias with a loop.
  const auto offset_of = [this](std::uint64_t number) {
    std::uint64_t mixed = (number + 1) * 0x9E3779B97F4A7C15;
    mixed = (mixed ^ (mixed >> 31U)) * 0xBF58476D1CE4E5B9;
    return (static_cast<Nanos>(number) * weight_) + (static_cast<Nanos>(mixed >> 20U) % weight_);
  };
  Nanos passed = 0;
  for (const std::size_t at : probed_steps_) {
    const trace::Interval time = steps_.list[at].time;
    while (times_.size() < count && offset_of(times_.size()) < passed + time.length()) {
      times_.push_back(time.start + offset_of(times_.size()) - passed);
      steps_of_times_.push_back(at);
    }
    passed += time.length();
  }
}

void Probes::take(Nanos until, std::span<const trace::NameId> stack, Nanos operator_time,
                  trace::Context at_least) {
  summary_.clear();
  for (std::size_t at = 0; at < stack.size(); ++at) {
    const auto [known, is_new] = facts_.try_emplace(stack[at]);
    if (is_new) known->second = facts_of(names_[stack[at]], names_.meaning(stack[at]));
    // A shorter wait is only the overhead of the call, and is charged to the code that calls.
    constexpr Nanos kShortestGpuWait = 100'000;
    if (known->second.context == trace::Context::kGpuWait && operator_time != 0 &&
        operator_time < kShortestGpuWait)
      continue;
    summary_.add(at, known->second, operator_time < trace::kTinyOperatorNs);
  }
  summary_.raise_to(at_least);
  trace::Site site{
      .context = summary_.context(),
      .work = summary_.work(),
      .state = summary_.waits() ? trace::ThreadState::kBlocked : trace::ThreadState::kUnknown};
  if (const auto callee = summary_.callee()) site.callee = stack[*callee];
  std::vector<std::uint32_t> key = {
      static_cast<std::uint32_t>(site.context), static_cast<std::uint32_t>(site.work),
      static_cast<std::uint32_t>(site.state), site.callee.value_or(~0U)};
  for (const std::size_t at : summary_.users()) {
    site.frames.push_back({stack[at]});
    key.push_back(stack[at]);
  }
  std::vector<trace::Site>& sites = found_.samples.sites;
  const auto [position, is_new] = positions_.try_emplace(std::move(key), sites.size());
  if (is_new) sites.push_back(std::move(site));
  found_.operator_calls.resize(sites.size());
  for (; next() < until; ++next_) {
    sites_of_times_.push_back(position->second);
    ++sites[position->second].samples;
    sites[position->second].time += weight_;
    if (operator_time > 0)
      found_.operator_calls[position->second] +=
          static_cast<double>(weight_) / static_cast<double>(operator_time);
  }
}

Probes::Result Probes::result(std::span<const std::size_t> slow, Nanos usual_step) const {
  Result result = found_;
  std::vector<bool> is_slow(steps_.list.size());
  for (const std::size_t at : slow) is_slow[at] = true;
  result.samples.of_steps = true;
  result.samples.steps = std::ssize(probed_steps_);
  result.samples.slow_steps =
      std::ranges::count_if(probed_steps_, [&](std::size_t at) { return is_slow[at]; });
  std::map<std::pair<std::size_t, std::size_t>, Nanos> by_step_and_site;
  result.presence.resize(result.samples.sites.size());
  for (std::size_t at = 0; at < sites_of_times_.size(); ++at) {
    result.presence[sites_of_times_[at]].add(steps_.list[steps_of_times_[at]].number);
    if (is_slow[steps_of_times_[at]])
      by_step_and_site[{steps_of_times_[at], sites_of_times_[at]}] += weight_;
  }
  for (const auto& [place, time] : by_step_and_site) {
    trace::Site& site = result.samples.sites[place.second];
    site.slow += time;
    if (trace::makes_step_slow(time, usual_step))
      site.recurrence.add(steps_.list[place.first].number);
  }
  return result;
}

}  // namespace tracewick::analysis
