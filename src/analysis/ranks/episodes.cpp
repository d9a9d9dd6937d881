#include "analysis/ranks/episodes.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/history/growth.hpp"
#include "trace/median.hpp"

namespace tracewick::analysis::ranks {
namespace {

constexpr std::size_t kFewestRowsInEpisode = 3;
constexpr std::int64_t kFewestStepsInEpisode = 16;
constexpr Nanos kLeastEpisodeDelay = 250'000'000;
/// A delay of at least 1/5 of a step is reported even without a known cause.
constexpr Nanos kCertainOneIn = 5;
/// An episode stands out if its delay is this many times the other rows' median absolute delay.
constexpr double kTimesTheSwing = 6;
/// An episode that covers this share of the rows counts as the whole run.
constexpr double kNearlyAll = 0.8;

/// One steady row of a participant's history.
struct Lag {
  const trace::Stretch* row = nullptr;
  Nanos net = 0;  ///< Lateness less the other ranks' median, so that taking turns cancels out.
  bool is_estimated = false;

  [[nodiscard]] double per_step() const {
    return static_cast<double>(net) / static_cast<double>(row->steps);
  }
};

class EpisodeFinder {
 public:
  EpisodeFinder(const Job& job, Histories histories) : job_(job), histories_(histories) {
    for (std::uint32_t id = 0; id < histories.size(); ++id) {
      for_each_row(id, [&](const trace::Stretch& row, const RankWaits& waits) {
        lateness_[row.first_step].push_back(waits.late);
      });
    }
    for (auto& [step, all] : lateness_) std::ranges::sort(all);
  }

  [[nodiscard]] std::optional<Suspect> find(std::uint32_t id) const {
    const std::vector<Lag> lags = lags_of(id);
    const bool is_on_device = std::ranges::all_of(job_.participants[id].calls, &Call::on_device);
    const Nanos noise = is_on_device ? kDeviceNoise : kHostNoise;
    const std::span<const Lag> rough = worst_run(lags, noise);
    if (rough.empty()) return std::nullopt;
    // Noisy rows may have joined at either end. Search again, with half the median delay as noise.
    const std::span<const Lag> episode = worst_run(lags, std::max(noise, usual_delay(rough) / 2));
    if (episode.size() < kFewestRowsInEpisode) return std::nullopt;
    const Nanos usual = usual_delay(episode);
    Suspect suspect{.participant = id, .first_step = episode.front().row->first_step};
    Nanos time = 0;
    for (const Lag& lag : episode) {
      suspect.rounds += lag.row->steps;
      suspect.total += lag.net;
      time += lag.row->duration;
      suspect.last_step = lag.row->first_step + lag.row->steps - 1;
    }
    std::size_t late_rows = 0;
    for (const Lag& lag : episode) {
      if (2 * lag.per_step() < static_cast<double>(usual)) continue;
      ++late_rows;
      suspect.late_rounds += lag.row->steps;
    }
    if (suspect.rounds < kFewestStepsInEpisode || suspect.total < kLeastEpisodeDelay ||
        !is_beyond_chance(lags, episode, late_rows, usual)) {
      return std::nullopt;
    }
    const bool is_whole_run =
        static_cast<double>(episode.size()) >= kNearlyAll * static_cast<double>(lags.size());
    if (is_whole_run && std::ranges::none_of(episode, &Lag::is_estimated)) return std::nullopt;
    suspect.is_from_history = true;
    suspect.is_certain = kCertainOneIn * suspect.total >= time;
    add_waiting_ranks(suspect);
    if (is_whole_run) suspect.first_step = suspect.last_step = std::nullopt;
    return suspect;
  }

 private:
  void for_each_row(std::uint32_t id, const auto& visit) const {
    if (histories_[id] == nullptr) return;
    const std::vector<std::optional<RankWaits>>& all = histories_[id]->waits;
    for (std::size_t at = 0; at < all.size(); ++at) {
      const trace::Stretch& row = histories_[id]->stretches.rows[at];
      const std::optional<RankWaits>& waits = all[at];
      if (waits && row.steady_steps != 0) visit(row, *waits);
    }
  }

  [[nodiscard]] std::vector<Lag> lags_of(std::uint32_t id) const {
    std::vector<Lag> lags;
    for_each_row(id, [&](const trace::Stretch& row, const RankWaits& waits) {
      const std::vector<Nanos>& all = lateness_.at(row.first_step);
      if (all.size() < 2) return;
      // The median of the others.
      const std::size_t middle = (all.size() - 2) / 2;
      const Nanos usual = all[waits.late <= all[middle] ? middle + 1 : middle];
      lags.push_back({&row, std::min(waits.late - usual, row.duration), waits.is_estimated});
    });
    return lags;
  }

  /// The median delay per step, over the rows in which the rank was late.
  static Nanos usual_delay(std::span<const Lag> lags) {
    std::vector<double> delays;
    for (const Lag& lag : lags) {
      if (lag.net > 0) delays.push_back(lag.per_step());
    }
    return std::llround(trace::median_of(std::move(delays)));
  }

  /// The consecutive rows with the most lateness beyond both the noise and 5% of their time.
  static std::span<const Lag> worst_run(std::span<const Lag> lags, Nanos noise) {
    constexpr double kMostScore = 3;
    std::span<const Lag> worst;
    double most = 0;
    double sum = 0;
    std::size_t first = 0;
    for (std::size_t at = 0; at < lags.size(); ++at) {
      if (sum <= 0) std::tie(sum, first) = std::pair(0, at);
      const trace::Stretch& row = *lags[at].row;
      const Nanos least = std::max(noise * row.steps, row.duration / kLeastDelayOneIn);
      // Each step's score is capped, so that one long stall neither outweighs many late steps nor
      // extends the run over many punctual ones.
      const double times = static_cast<double>(lags[at].net) / static_cast<double>(least);
      sum += static_cast<double>(row.steps) * (std::min(times, kMostScore) - 1);
      if (sum > most) std::tie(most, worst) = std::pair(sum, lags.subspan(first, at + 1 - first));
    }
    return worst;
  }

  /// Passes on a sign test, corrected for the number of ranks and rows, or if the delay far exceeds
  /// that of the other rows.
  [[nodiscard]] bool is_beyond_chance(std::span<const Lag> all, std::span<const Lag> episode,
                                      std::size_t late_rows, Nanos delay) const {
    const auto count = static_cast<double>(episode.size());
    const auto tries = static_cast<double>(all.size() * histories_.size());
    const double lead = (2 * static_cast<double>(late_rows)) - count;
    if (lead >= std::sqrt(2 * count * std::log(kFalseAlarmOneIn * tries))) return true;
    std::vector<double> swings;
    for (const Lag& lag : all) {
      if (&lag < episode.data() || &lag > &episode.back())
        swings.push_back(std::abs(lag.per_step()));
    }
    return static_cast<double>(late_rows) >= kNearlyAll * count &&
           swings.size() >= episode.size() &&
           static_cast<double>(delay) > kTimesTheSwing * trace::median_of(std::move(swings));
  }

  void add_waiting_ranks(Suspect& suspect) const {
    constexpr Nanos kWaitingOneIn = 4;  // A rank is listed if it waited this part of the delay.
    Nanos longest = 0;
    for (std::uint32_t id = 0; id < histories_.size(); ++id) {
      Nanos waited = 0;
      for_each_row(id, [&](const trace::Stretch& row, const RankWaits& waits) {
        if (suspect.includes(row.first_step)) waited += waits.wait;
      });
      if (id == suspect.participant || waited < suspect.total / kWaitingOneIn) continue;
      suspect.waiting.push_back(job_.participants[id].rank.value_or(-1));
      if (waited > longest) std::tie(longest, suspect.peer) = std::pair(waited, id);
    }
  }

  const Job& job_;
  Histories histories_;
  std::map<std::int64_t, std::vector<Nanos>> lateness_;  // All ranks', sorted, by first step.
};

Period period_of(const Suspect& suspect, const History::Process& history) {
  std::span<const trace::Stretch> rows = history.stretches.after_warm_up();
  while (!rows.empty() && !suspect.includes(rows.front().first_step)) rows = rows.subspan(1);
  while (!rows.empty() && !suspect.includes(rows.back().first_step))
    rows = rows.first(rows.size() - 1);
  return {rows, history.stretches.names};
}

}  // namespace

void add_episodes(const Job& job, const Lateness& lateness, Histories histories,
                  std::vector<Suspect>& suspects) {
  const EpisodeFinder finder(job, histories);
  for (std::uint32_t id = 0; id < histories.size(); ++id) {
    std::optional<Suspect> episode = finder.find(id);
    if (!episode) continue;
    const Participant& own = job.participants[id];
    for (std::uint32_t at = 0; at < own.calls.size(); ++at) {
      const std::uint32_t step = own.calls[at].step;
      if (step != kNone && episode->includes(own.steps.list[step].number) &&
          lateness[{id, at}].late > episode->delay() / kLateCallOneIn) {
        episode->late_calls.push_back(at);
      }
    }
    const auto known = std::ranges::find(suspects, id, &Suspect::participant);
    if (known == suspects.end()) {
      suspects.push_back(std::move(*episode));
    } else if ((episode->is_certain && !known->is_certain) ||
               static_cast<double>(episode->total) >=
                   kNearlyAll * static_cast<double>(known->total)) {
      episode->is_certain = episode->is_certain || known->is_certain;
      episode->through = known->through;
      *known = std::move(*episode);
    }
  }
}

Cause cause_in_history(const Suspect& suspect, const History::Process& own,
                       const History::Process& peer) {
  const Growth growth =
      growth_between(period_of(suspect, peer), period_of(suspect, own), suspect.delay());
  if (growth.part == "compile_ns") return {"compile", "compilations", {}, true};
  if (growth.part == "gc_ns") return {"gc", "garbage collection"};
  const bool is_users = growth.code && meaning_of(*growth.code).is_users();
  if (growth.part == "data_ns" && !is_users) return {"data", "a wait for its DataLoader"};
  if (growth.part == "gpu_busy_ns") {
    if (!growth.code) return {"kernel", "kernels of many kinds"};
    return {"kernel", "the kernel " + std::string(short_kernel_name(growth.code->text)),
            *growth.code};
  }
  if (!growth.code) return {};
  Cause cause{growth.code->category == trace::Category::kFunction ? "function" : "operator",
              located(*growth.code), *growth.code, growth.is_new};
  if (growth.inside) cause.text += ", mostly in " + located(*growth.inside);
  if (growth.part == "data_ns") {
    cause.kind = "data";
    cause.text += ", loading data";
  }
  return cause;
}

}  // namespace tracewick::analysis::ranks
