#include "analysis/diff/step_costs.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/costliest_names.hpp"
#include "trace/join.hpp"
#include "trace/median.hpp"

namespace tracewick::analysis {

namespace {

/// A name's time is vague if the history may be missing more than this share of it.
constexpr double kMostShareUnlisted = 0.2;
/// A name is near a row's cut-off if its time is under this multiple of it.
constexpr double kNearCutOff = 2;
/// A name's listed calls represent all its calls if they are at least this share of them.
constexpr double kLeastShareListed = 0.1;

std::vector<trace::Step> after_warm_up(const trace::Process& process) {
  std::vector<trace::Step> steps = process.steps.list;
  std::erase_if(steps,
                [](const trace::Step& step) { return step.kind == trace::StepKind::kWarmUp; });
  return steps;
}

/// Whether the role only waits for work that has rows of its own.
bool only_waits(trace::Role role, const Input& input) {
  return (input.gpu != nullptr && waits_for_gpu(role)) ||
         (role == trace::Role::kRunsBackward && input.host.whole.backward_elsewhere != 0);
}

/// The most self time that a name can have had in `row` without being listed.
Unlisted unlisted_in(const trace::Stretch& row, std::span<const trace::Name> names) {
  std::vector<Nanos> self_times;
  std::vector<Nanos> of_users;
  for (const trace::NameCost& cost : row.names) {
    if (!is_device_work(names[cost.name].category)) self_times.push_back(cost.self);
    if (meaning_of(names[cost.name]).is_users()) of_users.push_back(cost.total);
  }
  const auto last_listed = [](std::vector<Nanos>& times, std::size_t listed) {
    std::ranges::sort(times, std::greater{});
    return times.size() < listed ? 0 : static_cast<double>(times[listed - 1]);
  };
  const double any = last_listed(self_times, NameCounts().by_self_time);
  return {any, std::min(any, last_listed(of_users, NameCounts().users_by_total_time))};
}

/// `times` and `calls` have one entry for each batch.
void note_rare_calls(const auto& times, const auto& calls, std::size_t batches, Cost& cost) {
  std::vector<double> means;
  for (std::size_t batch = 0; batch < batches; ++batch) {
    if (calls[batch] > 0)
      means.push_back(static_cast<double>(times[batch]) / static_cast<double>(calls[batch]));
  }
  if (means.size() < kFewestSamples || 2 * means.size() >= batches) return;
  cost.shortest_rare_call = std::ranges::min(means);
  cost.longest_rare_call = std::ranges::max(means);
}

/// The costs of the names in some rows of a history.
class RowCosts {
 public:
  RowCosts(const Input& input, std::span<const trace::Stretch> all_rows) {
    std::vector<const trace::Stretch*> rows;
    for (const trace::Stretch& row : all_rows) {
      if (!row.names.empty() && row.steps != 0 && row.split_steps == row.steps)
        rows.push_back(&row);
    }
    std::vector<double> times;
    times.reserve(rows.size());
    for (const trace::Stretch* const row : rows)
      times.push_back(static_cast<double>(row->duration) / static_cast<double>(row->steps));
    const std::vector<std::size_t> sizes = batch_sizes(rows.size(), period_of(times));
    steps_.resize(sizes.size());
    auto row = rows.begin();
    for (std::size_t batch = 0; batch < sizes.size(); ++batch) {
      for (std::size_t left = sizes[batch]; left > 0; --left) add(input, **row++, batch);
    }
  }

  [[nodiscard]] std::size_t batches() const { return steps_.size(); }
  [[nodiscard]] Unlisted unlisted() const {
    const double steps = std::max(1.0, all_steps());
    return {unlisted_.any / steps, unlisted_.users / steps};
  }

  /// Replaces the held steps' costs with the history's. A row omits its cheaper names, so a name
  /// that many rows may omit keeps its cost from the held steps.
  void replace(Costs& held) const {
    for (const auto& [subject, sums] : by_subject_) {
      const double time = std::reduce(sums.times.begin(), sums.times.end());
      const double hidden = unlisted_.most_for(subject.name) - sums.unlisted;
      const bool is_often_hidden =
          sums.came_near_the_bound && all_steps() - sums.steps > kMostShareUnlisted * all_steps();
      const bool is_vague = hidden > 0 && (is_often_hidden || hidden > kMostShareUnlisted * time);
      if (is_vague && held.contains(subject)) continue;
      if (const double rate = hidden > 0 ? calls_in_each_step(sums) : 0; rate != 0) {
        held[subject] = by_its_calls(sums, rate);
        continue;
      }
      std::vector<double> samples(steps_.size());
      std::ranges::transform(sums.times, steps_, samples.begin(), std::divides{});
      // A name whose time is near the cut-off has probably run in the other rows too.
      held[subject] = {(time + (is_vague ? hidden : 0)) / all_steps(),
                       sums.calls / (is_vague && is_often_hidden ? sums.steps : all_steps()),
                       typical_of(samples), error_of_mean(samples),
                       is_vague ? hidden / all_steps() : 0};
      if (!is_vague) note_rare_calls(sums.times, sums.calls_in_batches, batches(), held[subject]);
    }
  }

 private:
  struct Sums {
    std::vector<double> times;  ///< By batch.
    std::vector<double> calls_in_batches;
    double calls = 0;
    std::vector<double> calls_in_a_step;  ///< For each row that lists it.
    double steps = 0;                     ///< Of the rows that list it.
    double unlisted = 0;                  ///< The sum of those rows' cut-offs.
    bool came_near_the_bound = false;
  };

  [[nodiscard]] double all_steps() const { return std::reduce(steps_.begin(), steps_.end()); }

  /// The calls per step of a name that only some rows list, because many others cost about as much.
  /// Returns 0 unless it runs in every step.
  [[nodiscard]] double calls_in_each_step(const Sums& sums) const {
    if (!sums.came_near_the_bound) return 0;
    // Use the 90th percentile: a merged row may list too few calls, and a trimmed row too many.
    std::vector<double> sorted = sums.calls_in_a_step;
    std::ranges::sort(sorted);
    const double rate = sorted[sorted.size() * 9 / 10];
    const bool is_regular = rate >= 1 && rate == std::floor(rate) &&
                            sums.calls >= kLeastShareListed * rate * all_steps();
    return is_regular ? rate : 0;
  }

  static Cost by_its_calls(const Sums& sums, double rate) {
    std::vector<double> samples;
    for (std::size_t batch = 0; batch < sums.times.size(); ++batch) {
      if (sums.calls_in_batches[batch] > 0)
        samples.push_back(rate * sums.times[batch] / sums.calls_in_batches[batch]);
    }
    return {rate * std::reduce(sums.times.begin(), sums.times.end()) / sums.calls, rate,
            typical_of(samples), error_of_mean(samples)};
  }

  void add(const Input& input, const trace::Stretch& row, std::size_t batch) {
    steps_[batch] += static_cast<double>(row.steps);
    const Unlisted bounds = unlisted_in(row, input.history.names);
    unlisted_ = {unlisted_.any + bounds.any, unlisted_.users + bounds.users};
    for (const trace::NameCost& cost : row.names) {
      const trace::Name& name = input.history.names[cost.name];
      const trace::Role role = meaning_of(name).role;
      // Count a wait for a batch as a DataLoader wait, not as the `select` that it blocks in.
      const bool is_loading = role == trace::Role::kIdle && cost.self <= row.split.data;
      Sums& sums = by_subject_[{
          is_loading ? trace::Name{trace::Category::kDataWait, "DataLoader wait"} : lasting(name),
          only_waits(role, input)}];
      sums.times.resize(steps_.size());
      sums.times[batch] += static_cast<double>(cost.self);
      const double calls = is_loading ? 0 : static_cast<double>(cost.calls);
      sums.calls_in_batches.resize(steps_.size());
      sums.calls_in_batches[batch] += calls;
      sums.calls += calls;
      sums.calls_in_a_step.push_back(calls / static_cast<double>(row.steps));
      sums.steps += static_cast<double>(row.steps);
      sums.unlisted += bounds.most_for(name);
      sums.came_near_the_bound |=
          static_cast<double>(cost.total) < kNearCutOff * bounds.most_for(name);
    }
  }

  std::vector<double> steps_;  // By batch.
  std::map<Subject, Sums> by_subject_;
  Unlisted unlisted_;  // Over all steps.
};

}  // namespace

void StepTally::Batches::add(Interval time, std::size_t batch) {
  stretches_.back().time.end = time.start;
  if (stretches_.back().time.start >= time.start) stretches_.pop_back();
  stretches_.push_back({time, batch});
  stretches_.push_back({{time.end, trace::kAllTime.end}, kOutside});
}

std::span<const StepTally::Batches::BatchSpan> StepTally::Batches::from(Nanos time) {
  if (!stretches_[recent_].time.contains(time)) {
    const auto found = std::ranges::upper_bound(stretches_, time, {},
                                                [](const BatchSpan& one) { return one.time.end; });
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

void StepCosts::add_step_time(const Input& input) {
  // Where the steps were overwritten, each row of the history is one sample.
  std::vector<double> times;
  std::vector<double> typical;
  double whole = 0;
  double steps = 0;
  for (const trace::Stretch& row : input.history.after_warm_up()) {
    if (row.steps == 0) return;
    whole += static_cast<double>(row.duration);
    steps += static_cast<double>(row.steps);
    times.push_back(static_cast<double>(row.duration) / static_cast<double>(row.steps));
  }
  if (times.empty()) return;
  if (input.history.first_listed_step) {
    times.clear();
    for (const trace::Step& one : after_warm_up(input.process))
      times.push_back(static_cast<double>(one.time.length()));
  }
  const std::size_t period = period_of(times);
  std::span<const double> rest = times;
  for (const std::size_t size : batch_sizes(times.size(), period)) {
    typical.push_back(trace::median_of(
        std::vector(rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(size))));
    rest = rest.subspan(size);
  }
  step_samples.push_back(typical);
  Cost own{.time = std::floor(whole / steps),
           .typical = typical_of(std::move(typical)),
           .error = std::min(error_of_mean(times), error_of_mean(times, period))};
  trace::join(step, own);
}

void StepCosts::add(const Input& input) {
  if (input.tally == nullptr) return;
  const trace::Names& names = input.part.names;
  const trace::Omissions& omissions = input.process.omissions;
  add_loop(input.process);
  const std::size_t loops_before = step_samples.size();
  add_step_time(input);
  const bool is_loop = step_samples.size() != loops_before;
  if (is_loop) parts_with_loops.push_back(input.number.index);

  Costs own = tallied(input);
  std::size_t samples = input.tally->is_loop_ ? input.tally->sizes_.size() : 0;
  const std::span<const trace::Stretch> rows = input.history.after_warm_up();
  const trace::Track* const loop = input.process.loop_thread();
  const bool has_lost_steps =
      is_loop && loop != nullptr && !input.process.history.stretches.empty() &&
      (!input.history.first_listed_step || rows.front().time.start < loop->complete_from);
  if (has_lost_steps) {
    const RowCosts stored(input, rows);
    stored.replace(own);
    has_only_history = has_only_history || samples == 0;
    if (samples == 0) {
      Unlisted bounds = stored.unlisted();
      trace::join(unlisted, bounds);
    }
    samples = std::max(samples, stored.batches());
  }
  if (samples != 0) batches.push_back(samples);
  trace::join(per_step, own);

  for (const trace::EarlierTotals& earlier : omissions.earlier) {
    // The totals have no thread, so a name is background only if all its held calls are.
    Subject subject{lasting(names[earlier.name]), true};
    subject.background = in_all.contains(subject) && !in_all.contains({subject.name, false});
    Cost cost{static_cast<double>(earlier.self), static_cast<double>(earlier.calls)};
    if (earlier.self != 0) trace::join(in_all[subject], cost);
  }
  for (const trace::EarlierWork& earlier : omissions.earlier_work) {
    Cost cost{static_cast<double>(earlier.total), static_cast<double>(earlier.calls)};
    trace::join(in_all[{lasting(names[earlier.name])}], cost);
  }
}

Costs StepCosts::tallied(const Input& input) {
  const StepTally& all = *input.tally;
  const trace::Names& names = input.part.names;
  Costs own;
  const auto steps = static_cast<double>(std::reduce(all.sizes_.begin(), all.sizes_.end()));
  for (std::size_t at = 0; at < all.tallies_.size(); ++at) {
    if (!all.tallies_[at]) continue;
    const auto& [calls, times] = *all.tallies_[at];
    const auto id = static_cast<trace::NameId>(at / 2);
    Subject subject{lasting(names[id]), at % 2 != 0 || only_waits(names.role(id), input)};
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
    note_rare_calls(times, calls, samples.size(), cost);
    cost.error = error_of_mean(samples);
    cost.typical = typical_of(std::move(samples));
    subject.background |= !all.is_loop_ && !is_device_work(names.category(id));
    trace::join(own[subject], cost);
  }
  return own;
}

}  // namespace tracewick::analysis
