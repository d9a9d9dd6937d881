#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "analysis/diff/noise.hpp"
#include "analysis/input.hpp"

namespace tracewick::analysis {

/// What one row of a comparison is about.
struct Subject {
  trace::Name name;
  bool background = false;  ///< It runs beside the loop, or only waits for work listed elsewhere.
  TRACEWICK_FIELDS(name, background)

  friend auto operator<=>(const Subject&, const Subject&) = default;
};

/// What something took in a step, or in a whole run.
struct Cost {
  double time = 0;
  double calls = 0;
  Typical typical;
  double error = 0;    ///< The standard error of `time`, stalls included.
  double guessed = 0;  ///< The part of `time` that is only a guess.
  /// Both are 0 unless the name ran in at least 3 batches of steps, but in under half of them.
  double shortest_rare_call = 0;
  double longest_rare_call = 0;
  TRACEWICK_FIELDS(time, calls, typical, error, guessed, shortest_rare_call, longest_rare_call)

  Cost operator/(double count) const {
    return {time / count,
            calls / count,
            typical / count,
            error / count,
            guessed / count,
            shortest_rare_call / count,
            longest_rare_call / count};
  }
};

using Costs = std::map<Subject, Cost>;

/// An upper bound on the self time of a name that a history does not list.
struct Unlisted {
  double any = 0;
  double users = 0;  ///< The user's functions have a list of their own too.
  TRACEWICK_FIELDS(any, users)

  [[nodiscard]] double most_for(const trace::Name& name) const {
    return meaning_of(name).is_users() ? users : any;
  }
};

/// Self time on the host and time on the device by name, for a comparison.
struct StepCosts {
  struct Loop {
    std::vector<trace::Step> steps;  ///< After the warm-up.
    TRACEWICK_FIELDS(steps)

    void merge(const Loop& /*later*/) const {}
  };

  Costs in_all;
  Costs per_step;  ///< Summed over all processes.
  /// For each loop that holds the events of some step, its number of batches.
  std::vector<std::size_t> batches;
  /// The first loop of each rank. Its steps measure the rank's other processes.
  std::map<Number, Loop> loops;
  std::vector<std::size_t> parts_with_loops;
  bool has_only_history = false;  ///< Some loop has no events left.
  Unlisted unlisted;              ///< Per step, summed over those loops.
  /// The step time summed over the loops, and each loop's samples of it.
  Cost step;
  std::vector<std::vector<double>> step_samples;
  TRACEWICK_FIELDS(in_all, per_step, batches, loops, parts_with_loops, has_only_history, unlisted,
                   step, step_samples)

  void add_loops(const trace::Part& part);
  void add(const Input& input);
  void finish(Tables& /*tables*/) const {}

 private:
  void add_loop(const trace::Process& process);
  void add_step_time(const Input& input);
  /// The costs per step, in the steps whose events are held.
  Costs tallied(const Input& input);
};

/// Listens to the sweep of one process, and sorts its times into batches of steps.
class StepTally final : public SweepListener {
 public:
  /// A process without a loop uses the steps of a loop in `known`.
  StepTally(const trace::Part& part, const trace::Process& process, const StepCosts& known);

  void called(const trace::Slice& slice, bool in_loop) override;
  void ran_by_itself(trace::NameId name, Interval time, bool in_loop) override;
  /// Work belongs to the step that issued it.
  void add_device_work(const trace::gpu::DeviceWork& work);

 private:
  friend StepCosts;
  static constexpr std::size_t kOutside = kMostBatches;

  struct Tally {
    std::array<std::uint64_t, kMostBatches + 1> calls{};
    std::array<Nanos, kMostBatches + 1> times{};
  };

  /// Maps a time to its batch.
  class Batches {
   public:
    struct BatchSpan {
      Interval time;
      std::size_t batch;
    };

    Batches() { stretches_.push_back({trace::kAllTime, kOutside}); }
    /// Call this in time order. The gaps between calls belong to `kOutside`.
    void add(Interval time, std::size_t batch);
    /// Returns the span that contains `time`, and all later spans.
    std::span<const BatchSpan> from(Nanos time);

   private:
    std::vector<BatchSpan> stretches_;
    std::size_t recent_ = 0;
  };

  Tally& tally_of(trace::NameId name, bool in_loop);

  bool is_loop_ = false;
  std::vector<std::size_t> sizes_;  // Of the batches.
  Batches by_time_;
  Batches by_issue_;
  std::vector<std::unique_ptr<Tally>> tallies_;  // Two for each name: in the loop, and beside it.
};

}  // namespace tracewick::analysis
