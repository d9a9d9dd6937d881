#include "analysis/causes/imbalance.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <string>

#include "analysis/causes/batches.hpp"
#include "analysis/causes/loop_states.hpp"
#include "analysis/gpu/explanation.hpp"
#include "trace/ranks/rank_list.hpp"

namespace tracewick::analysis {
namespace {

constexpr std::size_t kMostComparedSteps = 256;
constexpr double kLongerInputs = 1.15;

struct ImbalanceRow {
  std::string cause;
  std::int64_t steps = 0, compared_steps = 0;
  Nanos lost_ns = 0, duration_ns = 0;
  std::string late_ranks;
  std::optional<double> size_ratio;
  TRACEWICK_FIELDS(cause, steps, compared_steps, lost_ns, duration_ns, late_ranks, size_ratio)
};

trace::Coverage communication_kernels(const Input& input) {
  trace::Coverage all;
  if (input.gpu == nullptr) return all;
  for (const gpu::Stream& stream : input.gpu->timeline.work.streams) {
    for (const gpu::Work& item : stream.work) {
      if (item.kind == gpu::WorkKind::kCommunication) all.add(item.time);
    }
  }
  return all;
}

/// One step of all ranks.
class Round {
 public:
  using Step = Imbalance::Step;

  void add(std::int64_t rank, const Step& step) {
    if (count_++ == 0 || step.blocked < last_.blocked)
      std::tie(late_rank_, last_) = std::pair(rank, step);
    for (const auto figure :
         {&Step::duration, &Step::blocked, &Step::gc, &Step::data, &Step::elements})
      sum_.*figure += step.*figure;
  }

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::int64_t late_rank() const { return late_rank_; }
  [[nodiscard]] double mean(std::int64_t Step::* figure) const {
    return static_cast<double>(sum_.*figure) / static_cast<double>(count_);
  }
  /// How much longer the average rank waited than the rank that came last.
  [[nodiscard]] double lost() const { return -over_mean(&Step::blocked); }
  [[nodiscard]] double size_ratio() const {
    const double others =
        static_cast<double>(sum_.elements - last_.elements) / static_cast<double>(count_ - 1);
    return others > 0 ? static_cast<double>(last_.elements) / others : 0;
  }
  [[nodiscard]] std::string_view cause() const {
    if (2 * over_mean(&Step::gc) > lost()) return "gc";
    if (2 * over_mean(&Step::data) > lost()) return "data";
    return size_ratio() >= kLongerInputs ? "inputs" : "other";
  }

 private:
  /// By how much the last rank's figure exceeds the mean.
  [[nodiscard]] double over_mean(std::int64_t Step::* figure) const {
    return static_cast<double>(last_.*figure) - mean(figure);
  }

  std::size_t count_ = 0;
  std::int64_t late_rank_ = 0;
  Step last_;
  Step sum_;
};

}  // namespace

void Imbalance::add(const Input& input) {
  const trace::Process& process = input.process;
  if (input.probes == nullptr || !process.rank || process.communication.collectives.empty()) return;
  const trace::Coverage on_gpu = communication_kernels(input);
  Rank own{*process.rank, sampled_span(input)};
  const std::vector<trace::Step>& steps = process.steps.list;
  for (std::size_t at = std::min(steps.size(), input.host.by_step.size());
       at-- > 0 && own.steps.size() < kMostComparedSteps;) {
    const trace::Step& step = steps[at];
    if (!step.is_steady() || step.events != trace::StepEvents::kWhole) continue;
    const Shares& shares = input.host.by_step[at];
    const trace::Batch* const batch = batch_of_step(process, step.number);
    own.steps.push_back({step.number, step.time.length(),
                         std::max(shares.collectives, on_gpu.within(step.time)), shares.gc,
                         shares.data, batch == nullptr ? 0 : batch->elements});
  }
  if (!own.steps.empty()) ranks.push_back(std::move(own));
}

void Imbalance::finish(Tables& tables) {
  std::map<std::int64_t, Round> rounds;
  std::set<std::int64_t> numbers;
  Nanos loop_time = 0;
  for (const Rank& one : ranks) {
    for (const Step& step : one.steps) rounds[step.number].add(one.rank, step);
    numbers.insert(one.rank);
    loop_time = std::max(loop_time, one.loop_time);
  }
  // A rank that was restarted or saved in windows may have a step twice, or not at all.
  std::erase_if(rounds, [&](const auto& round) {
    return numbers.size() < 2 || round.second.count() != numbers.size();
  });
  struct Sum {
    std::int64_t steps = 0;
    double lost = 0;
    double weighted_ratio = 0;
    std::set<std::int64_t> late;
  };
  std::map<std::string_view, Sum> by_cause;
  double compared = 0;
  for (const auto& [number, round] : rounds) {
    compared += round.mean(&Step::duration);
    if (round.lost() <= 0) continue;
    Sum& sum = by_cause[round.cause()];
    ++sum.steps;
    sum.lost += round.lost();
    sum.weighted_ratio += round.lost() * round.size_ratio();
    sum.late.insert(round.late_rank());
  }
  std::vector<ImbalanceRow> rows;
  for (const auto& [cause, sum] : by_cause) {
    const std::vector<std::int64_t> late(sum.late.begin(), sum.late.end());
    rows.push_back({.cause = std::string(cause),
                    .steps = sum.steps,
                    .compared_steps = std::ssize(rounds),
                    .lost_ns = std::llround(static_cast<double>(loop_time) *
                                            std::min(1.0, sum.lost / compared)),
                    .duration_ns = loop_time,
                    .late_ranks = trace::ranks::rank_list(late)});
    if (cause == "inputs") rows.back().size_ratio = sum.weighted_ratio / sum.lost;
  }
  ranks = {};
  tables.emplace_back("imbalance", ranked(std::move(rows), &ImbalanceRow::lost_ns));
}

}  // namespace tracewick::analysis
