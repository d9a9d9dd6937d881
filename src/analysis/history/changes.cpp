#include "analysis/history/changes.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/history/growth.hpp"
#include "analysis/history/new_work.hpp"
#include "analysis/history/shifts.hpp"
#include "trace/median.hpp"

namespace tracewick::analysis {
namespace {

using trace::Stretch;
using Rows = std::span<const Stretch>;

/// What a change must have cost or saved, and how long each side must be. A shared machine changes
/// its pace for seconds at a time, so a change in everything must last longer.
constexpr Nanos kLeastStake = 250'000'000;
constexpr Nanos kShortestSide = 250'000'000;
constexpr Nanos kShortestSideIfUniform = 10'000'000'000;
/// Work that comes only in some steps shows in the means of this many parts of the run.
constexpr std::size_t kPartsForMeans = 32;
constexpr std::int64_t kFewestStepsForMeans = 10;
/// Fewer may each have had a stall by chance.
constexpr std::size_t kFewestMeansOnASide = 8;
/// A drift's first and last fifth are compared.
constexpr std::size_t kEndsCompared = 5;
constexpr std::size_t kFewestRowsApart = 3;

double as_real(std::int64_t number) { return static_cast<double>(number); }

std::int64_t sum_of(Rows rows, std::int64_t Stretch::* figure) {
  std::int64_t sum = 0;
  for (const Stretch& row : rows) sum += row.*figure;
  return sum;
}

/// Of a step, without idling and compiling.
double mean_time(Rows rows) {
  Nanos time = 0;
  for (const Stretch& row : rows) time += row.duration - row.split.idle - row.split.compile;
  return std::max(1.0, as_real(time) / as_real(sum_of(rows, &Stretch::steps)));
}

/// Of a step, from the spread within each row and between them.
double deviation_in(Rows rows) {
  const auto steps = as_real(sum_of(rows, &Stretch::steps));
  const double mean = as_real(sum_of(rows, &Stretch::duration)) / steps;
  double squares = 0;
  for (const Stretch& row : rows) {
    const double offset = (as_real(row.duration) / as_real(row.steps)) - mean;
    squares += as_real(row.steps) * std::pow(std::hypot(as_real(row.deviation), offset), 2);
  }
  return std::sqrt(squares / steps);
}

/// The rows that are near their median. What a stall had is not what all steps have more of.
std::vector<Stretch> unstalled(Rows rows) {
  std::vector<double> times;
  for (const Stretch& row : rows) times.push_back(mean_time({&row, 1}));
  const double most = trace::kSlowFactor * trace::median_of(std::move(times));
  std::vector<Stretch> kept;
  std::ranges::copy_if(rows, std::back_inserter(kept),
                       [most](const Stretch& row) { return mean_time({&row, 1}) <= most; });
  return kept;
}

class ChangeFinder {
 public:
  ChangeFinder(const trace::Process& process, const Stretches& history)
      : process_(process), history_(history) {
    std::ranges::copy_if(history.rows, std::back_inserter(rows_),
                         [](const Stretch& row) { return row.typical > 0; });
  }

  std::vector<ChangeRow> run() && {
    std::vector<Level> typical;
    typical.reserve(rows_.size());
    for (const Stretch& row : rows_) typical.push_back({std::log(as_real(row.typical)), row.steps});
    const std::vector<Level> of_cause = levels_of_cause();
    std::optional<Drift> steady = find_drift(typical);
    // Other code may be growing too, so the whole step tells best where the drift has come to.
    if (const std::optional<Drift> own = drift_of_one_name(of_cause))
      steady = {own->from, own->first, std::max(own->last, steady.value_or(*own).last)};
    const std::optional<NewWork> work = find_new_work(rows_, history_.names);
    // A jump in the middle of a drift may fit one line well enough.
    if (steady && work && work->is_sudden && rows_.size() - work->row > kFewestRowsApart &&
        work->time_of_a_step > (kLeastChangeFactor - 1) * std::exp(steady->last)) {
      add_drifts_between(add_jumps({work->row}, 1), typical);
    }
    if (steady && found_.empty()) add_drift(rows_, *steady, 1);
    if (found_.empty()) {
      add_drifts_between(add_jumps(at_their_causes(far_apart(find_jumps(typical)), of_cause), 1),
                         typical);
    }
    in_means_ = true;
    if (found_.empty() && work) add_new_work(*work);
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
  [[nodiscard]] Growth growth_in(Rows usual, Rows slow, Nanos excess) const {
    return growth_between({usual, history_.names}, {slow, history_.names}, excess);
  }

  /// Periodic work beats against the parts, so that most have it for a while and then most lack it.
  /// The means over all steps on each side do not.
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
    // It may only have taken the place of other work.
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

  /// What each row spends in the code that holds most of what the run's end has more than its
  /// start. Nothing unless some code does. It has less of the machine's noise than a whole step.
  [[nodiscard]] std::vector<Level> levels_of_cause() const {
    const std::size_t ends = rows_.size() / kEndsCompared;
    if (ends == 0) return {};
    // Another slowness may have come and gone.
    Rows usual = Rows(rows_).first(ends);
    for (std::size_t at = 0, half = (ends + 1) / 2; at + half <= 3 * ends; at += half) {
      const Rows other = Rows(rows_).subspan(at, half);
      if (kLeastChangeFactor * level_of(other, 1) < level_of(usual, 1)) usual = other;
    }
    const Rows slow = Rows(rows_).last(ends);
    const double excess = level_of(slow, 1) - level_of(usual, 1);
    if (excess < (kLeastChangeFactor - 1) * level_of(usual, 1)) return {};
    const Growth growth = growth_in(unstalled(usual), unstalled(slow), std::llround(excess));
    if (!growth.code || growth.is_uniform) return {};
    const auto name = static_cast<std::uint32_t>(std::ranges::find(history_.names, *growth.code) -
                                                 history_.names.begin());
    // Where it did not run, or was too cheap to be listed.
    const double least = excess / 20;
    std::vector<Level> levels;
    for (const Stretch& row : rows_) {
      if (row.names.empty()) return {};
      const auto cost = std::ranges::find(row.names, name, &trace::NameCost::name);
      const double time = cost == row.names.end() ? 0 : as_real(cost->total) / as_real(row.steps);
      levels.push_back({std::log(std::max(least, time)), row.steps});
    }
    return levels;
  }

  /// Noise can bend the line of a drift, which one function's own time still shows.
  [[nodiscard]] std::optional<Drift> drift_of_one_name(std::span<const Level> of_cause) const {
    const std::optional<Drift> own = find_drift(of_cause);
    if (!own) return std::nullopt;
    const std::size_t ends = rows_.size() / kEndsCompared;
    const Rows start = Rows(rows_).first(std::max(own->from, (ends / 2) + 1));
    const double growth = std::exp(own->last) - std::exp(own->first);
    // Without a flat start, those rows have some of the growth already.
    const double begun = growth * as_real(static_cast<std::int64_t>(start.size() - own->from)) / 2 /
                         as_real(static_cast<std::int64_t>(rows_.size() - own->from));
    const double first = level_of(start, 1) - begun;
    if (first <= 0 || growth < (kLeastChangeFactor - 1) * first) return std::nullopt;
    return Drift{own->from, std::log(first), std::log(first + growth)};
  }

  /// Of two jumps with too short a level between them, the smaller goes, lest both be refused.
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

  /// Noise can hide a jump, move it, or add small ones beside it. Its cause tells where it is.
  static std::vector<std::size_t> at_their_causes(std::vector<std::size_t> jumps,
                                                  std::span<const Level> of_cause) {
    const std::optional<std::size_t> found = clearest_jump(of_cause);
    if (!found) return jumps;
    const std::size_t cut = *found;
    if (jumps.empty()) return {cut};
    const auto distance = [cut](std::size_t at) { return std::max(at, cut) - std::min(at, cut); };
    const std::size_t nearest = std::ranges::min(jumps, {}, distance);
    if (distance(nearest) <= 1) return jumps;
    std::erase_if(jumps, [&](std::size_t at) {
      return at == nearest || distance(at) < std::max(2 * distance(nearest), kFewestRowsApart);
    });
    jumps.insert(std::ranges::upper_bound(jumps, cut), cut);
    return jumps;
  }

  /// The median of the means of each `size` rows, which a single stall does not move.
  static double level_of(Rows rows, std::size_t size) {
    std::vector<double> means;
    for (; rows.size() >= size; rows = rows.subspan(size))
      means.push_back(mean_time(rows.first(size)));
    return trace::median_of(std::move(means));
  }

  /// Positions count in parts of `size` rows. Returns those that hold.
  std::vector<std::size_t> add_jumps(std::vector<std::size_t> jumps, std::size_t size) {
    // One that does not hold must not end the level of its neighbours.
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
    std::tie(row.step, row.start_ns) =
        size == 1 ? first_changed_step(usual, after) : first_odd_step(before, after, size, row);
    if (size != 1 && !take_means(both, row)) return false;
    // The rows beside the cut may each have steps of both kinds.
    return add(std::move(row), usual.first(usual.size() - (2 * size)), after.subspan(size), before,
               after);
  }

  /// The last quarter of a side, if that is far from its level as a whole.
  static Rows latest_level(Rows side) {
    constexpr double kFar = 1.2;
    constexpr std::size_t kFewestRows = 24;
    if (side.size() < 4 * kFewestRows) return side;
    const Rows latest = side.last(side.size() / 4);
    const auto [low, high] = std::minmax({level_of(latest, 1), level_of(side, 1)});
    const bool has_lasted = sum_of(latest, &Stretch::duration) >= 2 * kShortestSide;
    return has_lasted && high > kFar * low ? latest : side;
  }

  /// Whether the steps got slower just where a pause ended, or quicker where one began.
  [[nodiscard]] bool is_cost_of_recording(Rows before, Rows after, std::size_t size,
                                          bool is_slower) const {
    // The cut may be some rows off.
    const std::size_t reach = 3 + (2 * size);
    const Rows ending = before.last(std::min(reach, before.size())).first(2);
    const Rows beginning = after.first(std::min(reach, after.size())).last(2);
    const bool has_paused = process_.history.pauses.count != 0 ||
                            std::ranges::any_of(process_.omissions.gaps, &trace::Gap::paused);
    return has_paused && sum_of(is_slower ? ending : beginning, &Stretch::split_steps) == 0 &&
           sum_of(is_slower ? beginning : ending, &Stretch::split_steps) != 0;
  }

  /// A jump breaks the line of a drift that goes on beside it.
  void add_drifts_between(std::vector<std::size_t> jumps, std::span<const Level> typical) {
    if (jumps.empty()) return;
    jumps.push_back(rows_.size());
    std::size_t first = 0;
    for (const std::size_t end : jumps) {
      const std::optional<Drift> drift = find_drift(typical.subspan(first, end - first));
      const Rows level = Rows(rows_).subspan(first, end - first);
      first = end;
      // In a part of the run, only a cause tells a drift from the machine's moods.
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

  /// Most parts may have one more of the rare work than their share, which their median follows.
  /// Returns whether the change shows in the plain means too.
  static bool take_means(Rows rows, ChangeRow& change) {
    constexpr double kLeastShare = 0.55;
    const auto cut = std::ranges::upper_bound(rows, change.step, {}, &Stretch::first_step) - 1;
    if (cut <= rows.begin()) return false;
    const double in_medians = as_real(change.after_ns - change.before_ns);
    change.before_ns = std::llround(mean_time({rows.begin(), cut}));
    change.after_ns = std::llround(mean_time({cut, rows.end()}));
    return as_real(change.after_ns - change.before_ns) / in_medians >= kLeastShare;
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
  /// False if it is too small or too short.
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
    if (!is_slower) std::swap(usual, changed);
    const Nanos excess =
        row.kind == "drift" ? std::llround(level_of(changed, 1) - level_of(usual, 1)) : slow - fast;
    const Nanos least = std::max(excess, (slow - fast) / 2);
    const Growth growth = in_means_ ? growth_in(usual, changed, least)
                                    : growth_in(unstalled(usual), unstalled(changed), least);
    const Nanos side =
        std::min(sum_of(before, &Stretch::duration), sum_of(after, &Stretch::duration));
    if (side < (growth.is_uniform ? kShortestSideIfUniform : kShortestSide)) return false;
    row.part = text_or_null(growth.part);
    row.is_new = growth.is_new;
    row.is_uniform = growth.is_uniform;
    if (growth.inside) row.inside = located(*growth.inside);
    if (growth.code) {
      row.name = growth.code->text;
      row.category = growth.code->category_label();
      row.file = text_or_null(growth.code->file);
      if (row.file) row.line = growth.code->line;
      row.name_change_ns = is_slower ? growth.code_growth : -growth.code_growth;
    }
    found_.push_back(std::move(row));
    return true;
  }

  /// How many rows of a side may hold the change. A cut keeps some distance from the run's ends, so
  /// the change may lie well inside a short side.
  static std::size_t reach(Rows side, std::size_t least) {
    constexpr std::int64_t kShortSide = 20;
    return sum_of(side, &Stretch::steps) > kShortSide ? least : std::max(least, side.size() / 2);
  }

  /// Its number and start. It lies in one of the rows beside the cut.
  [[nodiscard]] std::pair<std::int64_t, Nanos> first_changed_step(Rows before, Rows after) const {
    const auto level = [](Rows rows) {
      std::vector<double> values;
      for (const Stretch& row : rows) values.push_back(std::log(as_real(row.typical)));
      return trace::median_of(std::move(values));
    };
    const double old_level = level(before);
    const double new_level = level(after);
    const auto share_changed = [&](Nanos time) {
      return std::clamp(
          (std::log(std::max(1.0, as_real(time))) - old_level) / (new_level - old_level), 0.0, 1.0);
    };
    const Stretch& last = before.back();
    const Stretch& next = after.front();
    const std::vector<trace::Step>& steps = process_.steps.list;
    const auto start_of = [](const trace::Step& step) { return step.time.start; };
    if (history_.first_listed_step && last.split.idle + next.split.idle == 0) {
      // The step from which on the steps lean most towards the new level.
      auto best = std::ranges::lower_bound(steps, after[reach(after, 1)].time.start, {}, start_of);
      const Nanos earliest = before[before.size() - reach(before, 2)].time.start;
      double leaning = 0;
      double most = 0;
      for (auto step = best; step != steps.begin() && step[-1].time.start >= earliest;) {
        leaning += share_changed((--step)->time.length()) - 0.5;
        if (leaning > most) std::tie(most, best) = std::pair(leaning, step);
      }
      if (best != steps.end()) return {best->number, best->time.start};
    }
    const std::int64_t early = std::llround(share_changed(last.typical) * as_real(last.steps));
    const std::int64_t late = std::llround((1 - share_changed(next.typical)) * as_real(next.steps));
    const Stretch& row = early > late ? last : next;
    const std::int64_t unchanged = early > late ? last.steps - early : late;
    const Nanos offset = std::llround(as_real(unchanged) * std::exp(old_level));
    return {row.first_step + unchanged, row.time.start + std::min(offset, row.duration)};
  }

  /// Where only some steps changed: the slowest step of the first row that has such a one.
  static std::pair<std::int64_t, Nanos> first_odd_step(Rows before, Rows after, std::size_t size,
                                                       const ChangeRow& change) {
    const Nanos usual =
        std::ranges::max(before.first(before.size() - size), {}, &Stretch::longest).longest;
    if (change.after_ns > change.before_ns) {
      for (const Stretch& row : Rows(&before[before.size() - size], 2 * size)) {
        if (row.longest > usual + (change.after_ns - change.before_ns))
          return {row.longest_step, row.time.start};
      }
    }
    return {after.front().first_step, after.front().time.start};
  }

  const trace::Process& process_;
  const Stretches& history_;
  std::vector<Stretch> rows_;  // Those with steady steps.
  std::vector<ChangeRow> found_;
  bool in_means_ = false;  // The search is for work that comes only in some steps.
};

}  // namespace

std::vector<ChangeRow> find_changes(const trace::Process& process, const Stretches& history) {
  return ChangeFinder(process, history).run();
}

}  // namespace tracewick::analysis
