#include "analysis/history/sampled_devices.hpp"

#include <algorithm>
#include <cmath>

#include "trace/coverage.hpp"

namespace tracewick::analysis {
namespace {

using trace::Interval;
using trace::Nanos;

/// Sums over what was recorded. `size` counts its steps, or without steps its nanoseconds.
struct Sample {
  double size = 0;
  double busy = 0;
  double communication = 0;
};

class Sampled {
 public:
  Sampled(const trace::gpu::DeviceWork& work, const trace::Steps& steps)
      : work_(work), steps_(steps.list) {
    for (const trace::gpu::Stream& stream : work.streams) {
      for (const trace::gpu::Work& item : stream.work) {
        busy_.add(item.time);
        if (item.kind == trace::gpu::WorkKind::kCommunication) communicating_.add(item.time);
      }
    }
  }

  [[nodiscard]] Sample within(Interval time) const {
    Sample sample;
    const auto add = [&](Interval part, Nanos size) {
      sample.size += static_cast<double>(size);
      sample.busy += static_cast<double>(busy_.within(part));
      sample.communication += static_cast<double>(communicating_.within(part));
    };
    if (steps_.empty()) add(time, time.length() - work_.unseen_within(time));
    const auto start_of = [](const trace::Step& step) { return step.time.start; };
    for (auto step = std::ranges::lower_bound(steps_, time.start, {}, start_of);
         step != steps_.end() && step->time.start < time.end; ++step) {
      if (step->is_steady() && work_.holds(step->host)) add(step->time, 1);
    }
    return sample;
  }

 private:
  const trace::gpu::DeviceWork& work_;
  std::span<const trace::Step> steps_;
  trace::Coverage busy_;
  trace::Coverage communicating_;
};

}  // namespace

void estimate_busy_times(const trace::gpu::DeviceWork& work, const trace::Steps& steps,
                         std::span<trace::Stretch> rows) {
  if (work.unseen.empty() || rows.empty()) return;
  const Sampled sampled(work, steps);
  const Sample all = sampled.within({rows.front().time.start, rows.back().time.end});
  for (trace::Stretch& row : rows) {
    if (row.time.start >= work.complete_from && work.unseen_within(row.time) == 0) continue;
    Sample sample = sampled.within(row.time);
    if (sample.size <= 0) sample = all;
    row.gpu_busy.reset();
    row.gpu_communication = 0;
    if (sample.size <= 0) continue;
    const double scale =
        static_cast<double>(steps.list.empty() ? row.duration : row.steps) / sample.size;
    const auto scaled = [&](double time) {
      return std::llround(std::min(time * scale, static_cast<double>(row.duration)));
    };
    row.gpu_busy = scaled(sample.busy);
    row.gpu_communication = scaled(sample.communication);
  }
}

}  // namespace tracewick::analysis
