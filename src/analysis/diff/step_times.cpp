#include "analysis/diff/step_times.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "analysis/host_sweep.hpp"

namespace tracewick::analysis {
namespace {

using trace::Interval;
using trace::Nanos;
using Steps = std::span<const trace::Step>;

/// A step outlives its events when the ring wraps, and has none in a gap.
std::vector<trace::Step> still_held(Steps steps, const trace::Process& process) {
  Nanos from = trace::kAllTime.start;
  for (const trace::Track& track : process.tracks) from = std::max(from, track.complete_from);
  const std::vector<trace::Gap>& gaps = process.omissions.gaps;
  std::vector<trace::Step> held;
  for (const trace::Step& step : steps) {
    const auto gap = std::ranges::upper_bound(gaps, step.time.start, {},
                                              [](const trace::Gap& one) { return one.time.end; });
    const bool meets_gap = gap != gaps.end() && gap->time.start < step.time.end;
    if (step.time.start >= from && !meets_gap) held.push_back(step);
  }
  return held;
}

class Gatherer final : public SweepListener {
 public:
  Gatherer(const trace::Part& part, Steps steps)
      : part_(part), batches_(batches_of(steps)), tallies_(2 * part.names.size()) {
    for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
      for (const trace::Step& step : batches_[batch]) add_stretch(step.time, batch);
    }
    add_stretch({trace::kAllTime.end, trace::kAllTime.end}, kOutside);
  }

  void called(const trace::Slice& slice, bool in_loop) override {
    const std::size_t batch = stretch_at(slice.start)->batch;
    tally_of(slice.name, in_loop).count_call(batch);
    if (slice.link != 0) launches_.emplace_back(slice.link, batch);
  }

  void ran_by_itself(trace::NameId name, Interval time, bool in_loop) override {
    Tally& tally = tally_of(name, in_loop);
    for (auto at = stretch_at(time.start); at != stretches_.end(); ++at) {
      tally.times[at->batch] += time.shared_with(at->time);
      if (at->time.end >= time.end) break;
    }
  }

  /// After the host's sweep, which finds the launches.
  void add_device_work(const trace::Process& process) {
    std::ranges::sort(launches_);
    for (const trace::Track& track : process.tracks) {
      if (track.kind != trace::TrackKind::kStream) continue;
      part_.for_each_slice(track, [this](const trace::Slice& work) {
        if (!is_device_work(part_.names.category(work.name))) return;
        const auto launch = std::ranges::lower_bound(launches_, work.link, {}, &Launch::first);
        const bool launched = launch != launches_.end() && launch->first == work.link;
        const std::size_t batch = launched ? launch->second : stretch_at(work.start)->batch;
        Tally& tally = tally_of(work.name, true);
        tally.count_call(batch);
        tally.times[batch] += work.interval().length();
      });
    }
  }

  [[nodiscard]] ProcessCosts costs() const {
    ProcessCosts costs{.batches = batches_.size()};
    for (std::size_t at = 0; at < tallies_.size(); ++at) {
      if (!tallies_[at]) continue;
      const Tally& tally = *tallies_[at];
      Cost in_steps{.calls = static_cast<double>(tally.calls_in_steps)};
      double steps = 0;
      std::vector<double> samples;
      for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
        const auto time = static_cast<double>(tally.times[batch]);
        const auto size = static_cast<double>(batches_[batch].size());
        in_steps.time += time;
        steps += size;
        samples.push_back(time / size);
      }
      Cost per_step = in_steps / std::max(steps, 1.0);
      per_step.typical = typical_of(std::move(samples));
      const Cost in_all{in_steps.time + static_cast<double>(tally.times[kOutside]),
                        static_cast<double>(tally.calls)};
      costs.names.push_back({static_cast<trace::NameId>(at / 2), at % 2 != 0, in_all, per_step});
    }
    return costs;
  }

 private:
  static constexpr std::size_t kOutside = kMostBatches;

  struct Tally {
    std::uint64_t calls = 0;
    std::uint64_t calls_in_steps = 0;
    std::array<Nanos, kMostBatches + 1> times{};

    void count_call(std::size_t batch) {
      ++calls;
      if (batch != kOutside) ++calls_in_steps;
    }
  };
  /// Together the stretches cover all time.
  struct Stretch {
    Interval time;
    std::size_t batch;
  };
  using Launch = std::pair<std::uint64_t, std::size_t>;  // Its link and its batch.

  void add_stretch(Interval time, std::size_t batch) {
    const Nanos reached = stretches_.empty() ? trace::kAllTime.start : stretches_.back().time.end;
    if (reached < time.start) stretches_.push_back({{reached, time.start}, kOutside});
    stretches_.push_back({time, batch});
  }

  std::vector<Stretch>::const_iterator stretch_at(Nanos time) {
    if (!stretches_[recent_].time.contains(time)) {
      const auto found = std::ranges::upper_bound(stretches_, time, {},
                                                  [](const Stretch& one) { return one.time.end; });
      recent_ = std::min<std::size_t>(found - stretches_.begin(), stretches_.size() - 1);
    }
    return stretches_.begin() + static_cast<std::ptrdiff_t>(recent_);
  }

  Tally& tally_of(trace::NameId name, bool in_loop) {
    std::unique_ptr<Tally>& tally = tallies_[(2 * std::size_t{name}) + (in_loop ? 0 : 1)];
    if (!tally) tally = std::make_unique<Tally>();
    return *tally;
  }

  const trace::Part& part_;
  std::vector<Steps> batches_;
  std::vector<Stretch> stretches_;
  std::size_t recent_ = 0;
  std::vector<std::unique_ptr<Tally>> tallies_;  // Two for each name: in the loop, and beside it.
  std::vector<Launch> launches_;
};

}  // namespace

std::vector<Steps> batches_of(Steps steps) {
  std::vector<Steps> batches;
  for (std::size_t left = std::min(steps.size(), kMostBatches); left > 0; --left) {
    batches.push_back(steps.first(steps.size() / left));
    steps = steps.subspan(batches.back().size());
  }
  return batches;
}

ProcessCosts costs_by_name(const trace::Part& part, const trace::Process& process, Steps steps) {
  const std::vector<trace::Step> held = still_held(steps, process);
  Gatherer gatherer(part, held);
  sweep_host(part, process, &gatherer);
  gatherer.add_device_work(process);
  return gatherer.costs();
}

}  // namespace tracewick::analysis
