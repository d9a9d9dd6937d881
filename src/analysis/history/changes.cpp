#include "analysis/history/changes.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "analysis/causes/batches.hpp"
#include "analysis/history/cause_levels.hpp"
#include "analysis/history/first_step.hpp"
#include "analysis/history/growth.hpp"
#include "analysis/history/new_work.hpp"
#include "analysis/history/phases.hpp"
#include "analysis/history/shifts.hpp"

namespace tracewick::analysis {
namespace {

/// The least time that a change must have cost or saved, and how long each side must last. A shared
/// machine changes its pace for seconds at a time, so a change in all code must last longer.
constexpr Nanos kLeastStake = 250'000'000;
constexpr Nanos kShortestSide = 250'000'000;
constexpr Nanos kShortestSideIfUniform = 10'000'000'000;
constexpr double kMostMachineSwing = 1.7;
/// Work that comes only in some steps shows in the means of this many parts of the run.
constexpr std::size_t kPartsForMeans = 32;
constexpr std::int64_t kFewestStepsForMeans = 10;
/// With fewer means on a side, each could contain a stall by chance.
constexpr std::size_t kFewestMeansOnASide = 8;

void end_at(const ChangeRow& next, ChangeRow& change) {
  change.steps = next.step - change.step;
  change.duration_ns = next.start_ns.ns - change.start_ns.ns;
}

bool is_for_the_worse(const ChangeRow& change) {
  return change.after_ns > change.before_ns || change.phase;
}

/// The ratio of the batch size in `after` to that in `before`, if it is far enough from 1.
std::optional<double> batch_ratio(const trace::Process& process, Rows before, Rows after) {
  const auto usual_size = [&process](Rows rows) {
    std::vector<double> sizes{0};
    for (const Stretch& row : rows) {
      if (const trace::Batch* const batch = batch_of_step(process, row.first_step))
        sizes.push_back(as_real(batch->elements));
    }
    return trace::median_of(std::move(sizes));
  };
  const double first = usual_size(before);
  const double last = usual_size(after);
  const auto [low, high] = std::minmax(first, last);
  return low > 0 && high >= kLargerBatch * low ? std::optional(last / first) : std::nullopt;
}

class ChangeFinder {
 public:
  /// It takes the rows that lie within the steps from `first` to before `end`.
  ChangeFinder(const trace::Process& process, const Stretches& history, std::int64_t first,
               std::int64_t end)
      : process_(process), history_(history) {
    std::ranges::copy_if(history.rows, std::back_inserter(rows_), [=](const Stretch& row) {
      return row.typical > 0 && row.first_step >= first && row.first_step + row.steps <= end;
    });
  }

  std::vector<ChangeRow> run() && {
    std::vector<Level> typical;
    typical.reserve(rows_.size());
    for (const Stretch& row : rows_) typical.push_back({std::log(as_real(row.typical)), row.steps});
    const std::vector<Level> of_cause = levels_of_cause(rows_, history_.names);
    std::optional<Drift> steady = find_drift(typical);
    // Other code may be growing too, so the whole step's time gives the drift's final level.
    if (const std::optional<Drift> own = drift_of_one_name(rows_, of_cause))
      steady = {own->from, own->first, std::max(own->last, steady.value_or(*own).last)};
    const std::optional<NewWork> work = find_new_work(rows_, history_.names);
    // A jump in the middle of a drift may fit one line well enough.
    if (steady && work && work->is_sudden && rows_.size() - work->row > kFewestRowsApart &&
        work->time_of_a_step > (kLeastChangeFactor - 1) * std::exp(steady->last)) {
      add_drifts_between(add_jumps({work->row}, 1), typical);
    }
    if (steady && found_.empty()) add_drift(rows_, *steady, 1);
    if (found_.empty()) add_drifts_between(add_jumps(all_jumps(typical, of_cause), 1), typical);
    in_means_ = true;
    if (work &&
        (found_.empty() || (work->is_sudden && std::ranges::none_of(found_, is_for_the_worse)))) {
      // If the machine was busy for a while after the new work began, the end of that looks like a
      // gain.
      std::vector<ChangeRow> gains = std::exchange(found_, {});
      add_new_work(*work);
      if (found_.empty()) found_ = std::move(gains);
    }
    if (!found_.empty() || rows_.empty()) return std::move(found_);

    const std::size_t size = std::max<std::size_t>(
        rows_.size() / kPartsForMeans, (kFewestStepsForMeans / rows_[rows_.size() / 2].steps) + 1);
    std::vector<Level> means;
    for (std::size_t at = 0; at + size <= rows_.size(); at += size) {
      const Rows part = Rows(rows_).subspan(at, size);
      means.push_back({std::log(mean_time(part)), sum_of(part, &Stretch::steps)});
    }
    if (const std::optional<Drift> drift = find_drift(means)) add_drift(rows_, *drift, size);
    if (found_.empty()) add_jumps(find_jumps(means, kFewestMeansOnASide), size);
    std::erase_if(found_, [this](const ChangeRow& change) { return !shows_in_all(change); });
    return std::move(found_);
  }

 private:
  [[nodiscard]] std::vector<std::size_t> all_jumps(std::span<const Level> typical,
                                                   std::span<const Level> of_cause) const {
    const std::vector<std::size_t> plain = far_apart(find_jumps(typical));
    std::vector<std::size_t> jumps = at_their_causes(plain, of_cause);
    if (!plain.empty() || jumps.empty()) return jumps;
    // Only the cause showed this jump. It and an earlier jump may have hidden each other.
    std::vector<std::size_t> earlier = find_jumps(typical.first(jumps.front()));
    earlier.push_back(jumps.front());
    return far_apart(std::move(earlier));
  }

  /// Whether the change also shows in the means of all steps on each side. Periodic work can alias
  /// with the parts, so that most parts have it for a while and then most lack it.
  [[nodiscard]] bool shows_in_all(const ChangeRow& change) const {
    const std::int64_t middle = change.step + (change.kind == "drift" ? change.steps / 2 : 0);
    const auto cut = std::ranges::lower_bound(rows_, middle, {}, &Stretch::first_step);
    if (cut == rows_.begin() || cut == rows_.end()) return false;
    const Rows before(rows_.begin(), cut);
    const Rows after(cut, rows_.end());
    const double seen = mean_time(after) - mean_time(before);
    // What chance would give if all steps were like the quicker side's.
    const double error = deviation_in(seen > 0 ? before : after) *
                         std::sqrt((1 / as_real(sum_of(before, &Stretch::steps))) +
                                   (1 / as_real(sum_of(after, &Stretch::steps))));
    const double claimed =
        as_real(change.after_ns - change.before_ns) / (change.kind == "drift" ? 2 : 1);
    constexpr double kMostOfIt = 0.7;
    return seen / claimed >= kMostOfIt && std::abs(seen) >= kTimesTheNoise * error;
  }

  void add_new_work(const NewWork& work) {
    const Rows before = Rows(rows_).first(work.row);
    const Rows after = Rows(rows_).subspan(work.row);
    const double usual = mean_time(before);
    const double slow = mean_time(after);
    // The step must have grown by about as much: the new work may only have replaced other work.
    if (std::min(slow - usual, work.time_of_a_step) < (kLeastChangeFactor - 1) * usual ||
        2 * work.time_of_a_step < slow - usual) {
      return;
    }
    const Stretch& first = after.front();
    const bool stands_out = first.longest > 2 * first.shortest;
    add({.kind = "jump",
         .step = stands_out ? first.longest_step : first.first_step,
         .start_ns = first.time.start,
         .before_ns = std::llround(usual),
         .after_ns = std::llround(slow)},
        before, after, before, after);
  }

  /// If two jumps are too close together, drops the smaller. Otherwise `add` would refuse both.
  [[nodiscard]] std::vector<std::size_t> far_apart(std::vector<std::size_t> jumps) const {
    const auto level = [&](std::size_t at) {
      const std::size_t first = at == 0 ? 0 : jumps[at - 1];
      return Rows(rows_).subspan(first, (at == jumps.size() ? rows_.size() : jumps[at]) - first);
    };
    const auto height = [&](std::size_t at) {
      return std::abs(level_of(level(at + 1), 1) - level_of(level(at), 1));
    };
    for (std::size_t at = 1; at < jumps.size();) {
      if (sum_of(level(at), &Stretch::duration) >= kShortestSide) {
        ++at;
      } else {
        const std::size_t smaller = height(at - 1) < height(at) ? at - 1 : at;
        jumps.erase(jumps.begin() + static_cast<std::ptrdiff_t>(smaller));
      }
    }
    return jumps;
  }

  /// Positions count in parts of `size` rows. Returns the jumps that were accepted.
  std::vector<std::size_t> add_jumps(std::vector<std::size_t> jumps, std::size_t size) {
    // A refused jump must not bound the levels of its neighbours, so the loop starts again without
    // it.
    for (std::size_t at = 0; at < jumps.size();) {
      const std::size_t first = at == 0 ? 0 : size * jumps[at - 1];
      const std::size_t cut = size * jumps[at];
      const std::size_t end = at + 1 == jumps.size() ? rows_.size() : size * jumps[at + 1];
      if (add_jump(Rows(rows_).subspan(first, end - first), cut - first, size)) {
        ++at;
        continue;
      }
      jumps.erase(jumps.begin() + static_cast<std::ptrdiff_t>(std::exchange(at, 0)));
      found_.clear();
    }
    // A jump can lie inside a row, so each change ends at the exact step of the next.
    for (std::size_t at = 1; at < found_.size(); ++at) end_at(found_[at], found_[at - 1]);
    return jumps;
  }

  bool add_jump(Rows both, std::size_t cut, std::size_t size) {
    const Rows before = both.first(cut);
    const Rows after = both.subspan(cut);
    const Rows usual = size == 1 ? latest_level(before) : before;
    ChangeRow row{.kind = "jump",
                  .before_ns = std::llround(level_of(usual, size)),
                  .after_ns = std::llround(level_of(after, size))};
    if (is_cost_of_recording(before, after, size, row.after_ns > row.before_ns)) return false;
    std::span<const trace::Step> listed;
    if (history_.first_listed_step) listed = process_.steps.list;
    std::tie(row.step, row.start_ns) = size == 1 ? first_changed_step(usual, after, listed)
                                                 : first_odd_step(before, after, size, row);
    if (size != 1 && !take_means(both, row)) return false;
    // The rows beside the cut may each have steps of both kinds.
    return add(std::move(row), usual.first(usual.size() - (2 * size)), after.subspan(size), before,
               after);
  }

  /// The last quarter of a side if its level is far from the whole side's, or else the whole side.
  static Rows latest_level(Rows side) {
    constexpr double kFar = 1.2;
    constexpr std::size_t kFewestRows = 24;
    constexpr std::size_t kQuarters = 4;
    if (side.size() < kQuarters * kFewestRows) return side;
    const Rows latest = side.last(side.size() / kQuarters);
    const auto [low, high] = std::minmax({level_of(latest, 1), level_of(side, 1)});
    const bool has_lasted = sum_of(latest, &Stretch::duration) >= 2 * kShortestSide;
    return has_lasted && high > kFar * low ? latest : side;
  }

  /// Whether the steps got slower just where a pause ended, or quicker where one began.
  [[nodiscard]] bool is_cost_of_recording(Rows before, Rows after, std::size_t size,
                                          bool is_slower) const {
    // The cut may be some rows off.
    constexpr std::size_t kRowsOfLeeway = 3;
    const std::size_t reach = kRowsOfLeeway + (2 * size);
    const Rows ending = before.last(std::min(reach, before.size())).first(2);
    const Rows beginning = after.first(std::min(reach, after.size())).last(2);
    const bool has_paused = process_.history.pauses.count != 0 ||
                            std::ranges::any_of(process_.omissions.gaps, &trace::Gap::paused);
    return has_paused && sum_of(is_slower ? ending : beginning, &Stretch::split_steps) == 0 &&
           sum_of(is_slower ? beginning : ending, &Stretch::split_steps) != 0;
  }

  /// A jump spoils the fit of a drift that goes on beside it, so each level is searched separately.
  void add_drifts_between(std::vector<std::size_t> jumps, std::span<const Level> typical) {
    if (jumps.empty()) return;
    jumps.push_back(rows_.size());
    std::size_t first = 0;
    for (const std::size_t end : jumps) {
      const std::optional<Drift> drift = find_drift(typical.subspan(first, end - first));
      const Rows level = Rows(rows_).subspan(first, end - first);
      first = end;
      // In a part of the run, a drift counts only if it has a cause of its own. Otherwise it may be
      // the machine's pace.
      if (!drift || !add_drift(level, *drift, 1)) continue;
      const auto is_its_cause = [this](const ChangeRow& one) {
        return one.name == found_.back().name;
      };
      if (!found_.back().name || found_.back().is_uniform ||
          std::ranges::count_if(found_, is_its_cause) > 1) {
        found_.pop_back();
      }
    }
    std::ranges::stable_sort(found_, {}, &ChangeRow::step);
  }

  /// Replaces the change's medians with plain means, and returns whether it shows in those too. A
  /// median overstates rare work if most parts happen to have one run more than their share.
  static bool take_means(Rows rows, ChangeRow& change) {
    constexpr double kLeastShare = 0.55;
    const auto cut = std::ranges::upper_bound(rows, change.step, {}, &Stretch::first_step) - 1;
    if (cut <= rows.begin()) return false;
    const double in_medians = as_real(change.after_ns - change.before_ns);
    change.before_ns = std::llround(mean_time({rows.begin(), cut}));
    change.after_ns = std::llround(mean_time({cut, rows.end()}));
    // One stall raises the mean of any stretch, but is no lasting change.
    const Rows slower =
        change.after_ns > change.before_ns ? Rows(cut, rows.end()) : Rows(rows.begin(), cut);
    const Nanos stall = std::ranges::max(slower, {}, &Stretch::longest).longest;
    const Nanos excess =
        std::abs(change.after_ns - change.before_ns) * sum_of(slower, &Stretch::steps);
    return 2 * stall < excess &&
           as_real(change.after_ns - change.before_ns) / in_medians >= kLeastShare;
  }

  bool add_drift(Rows rows, const Drift& drift, std::size_t size) {
    const Rows ramp = rows.subspan(size * drift.from);
    const std::size_t ends = ramp.size() / kEndsCompared;
    const Rows start = rows.first(std::max(size * drift.from, ends));
    return add({.kind = "drift",
                .step = ramp.front().first_step,
                .start_ns = ramp.front().time.start,
                .before_ns = std::llround(std::exp(drift.first)),
                .after_ns = std::llround(std::exp(drift.last))},
               start, ramp.last(ends), ramp, ramp);
  }

  /// `usual` and `changed` show the two levels; `before` and `after` are how long each lasted.
  /// Returns false if the change is too small or too short.
  bool add(ChangeRow row, Rows usual, Rows changed, Rows before, Rows after) {
    row.owner = trace::owner_of(process_);
    row.steps = after.back().first_step + after.back().steps - row.step;
    row.duration_ns = after.back().time.end - row.start_ns.ns;
    const auto [fast, slow] = std::minmax(row.before_ns, row.after_ns);
    const bool is_slower = row.after_ns > row.before_ns;
    const Nanos stake = (slow - fast) * (is_slower ? row.steps : sum_of(before, &Stretch::steps));
    if (as_real(slow) < std::sqrt(kLeastChangeFactor) * as_real(fast) ||
        stake / (row.kind == "drift" ? 2 : 1) < kLeastStake) {
      return false;
    }
    const std::span<const trace::Name> names = history_.names;
    row.phase = text_or_null(phase_begun({usual, names}, {changed, names}));
    if (!row.phase && row.kind == "jump" &&
        begins_new_model(process_.steps, row.step, after.front().steps))
      row.phase = "optimizer";
    row.batch_ratio = batch_ratio(process_, usual, changed);
    if (!is_slower) std::swap(usual, changed);
    const Nanos excess =
        row.kind == "drift" ? std::llround(level_of(changed, 1) - level_of(usual, 1)) : slow - fast;
    const Nanos least = std::max(excess, (slow - fast) / 2);
    const Growth growth =
        in_means_ ? growth_between({usual, names}, {changed, names}, least)
                  : growth_between({unstalled(usual), names}, {unstalled(changed), names}, least);
    const Nanos side =
        std::min(sum_of(before, &Stretch::duration), sum_of(after, &Stretch::duration));
    const bool is_small = as_real(slow) < kMostMachineSwing * as_real(fast);
    const bool may_be_machine = (growth.is_uniform && (!growth.is_in_one_function || is_small)) ||
                                (growth.is_in_usual_operators && is_small);
    if (side < (may_be_machine ? kShortestSideIfUniform : kShortestSide)) return false;
    row.part = text_or_null(growth.part);
    row.is_new = growth.is_new;
    row.is_uniform = growth.is_uniform && !growth.is_in_one_function;
    row.before_step = (is_slower ? usual : changed).front().first_step;
    if (growth.inside) row.inside = located(*growth.inside);
    if (growth.code) {
      row.name = growth.code->text;
      row.category = growth.code->category_label();
      row.file = text_or_null(growth.code->file);
      if (row.file) row.line = growth.code->line;
      row.is_called_more = growth.is_called_more;
      row.name_change_ns = is_slower ? growth.code_growth : -growth.code_growth;
    }
    found_.push_back(std::move(row));
    return true;
  }

  const trace::Process& process_;
  const Stretches& history_;
  std::vector<Stretch> rows_;  // Those with steady steps.
  std::vector<ChangeRow> found_;
  bool in_means_ = false;  // The search is for work that comes only in some steps.
};

}  // namespace

std::vector<ChangeRow> find_changes(const trace::Process& process, const Stretches& history) {
  constexpr std::int64_t kNoEnd = std::numeric_limits<std::int64_t>::max();
  if (process.steps.change_threads) return {};  // Its pace is that of its requests.
  std::vector<ChangeRow> found = ChangeFinder(process, history, 0, kNoEnd).run();
  const auto begins_phase = [](const ChangeRow& change) { return change.phase.has_value(); };
  if (std::ranges::none_of(found, begins_phase)) return found;

  // The edge of a phase would bend the line of a drift, so each phase is searched by itself.
  std::erase_if(found, std::not_fn(begins_phase));
  std::vector<ChangeRow> all;
  for (std::size_t at = 0; at <= found.size(); ++at) {
    const std::int64_t first = at == 0 ? 0 : found[at - 1].step;
    const std::int64_t end = at == found.size() ? kNoEnd : found[at].step;
    std::ranges::move(ChangeFinder(process, history, first, end).run(), std::back_inserter(all));
    if (at != found.size()) all.push_back(found[at]);
  }
  for (std::size_t at = 1; at < all.size(); ++at) {
    if (all[at - 1].phase) end_at(all[at], all[at - 1]);
  }
  return all;
}

}  // namespace tracewick::analysis
