#include "analysis/ranks/summary.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "analysis/ranks/mismatches.hpp"
#include "analysis/ranks/traffic.hpp"
#include "trace/ranks/rank_list.hpp"

namespace tracewick::analysis::ranks {
namespace {

Table clocks(const Job& job) {
  Table table{"clocks",
              {"host", "ranks", "reference", "collectives", "start_ns", "duration_ns", "offset_ns",
               "error_ns", "drift_ppm", "drift_error_ppm"}};
  for (const trace::ranks::Clock& clock : job.clocks.all) {
    std::vector<std::int64_t> ranks;
    bool matters = clock.is_named;
    for (const std::uint32_t id : clock.participants) {
      ranks.push_back(job.participants[id].rank.value_or(-1));
      matters = matters || !job.participants[id].calls.empty();
    }
    if (!matters) continue;
    const Cell host = text_or_null(job.participants[clock.participants.front()].host);
    const std::string listed = trace::ranks::rank_list(ranks);
    const Cell none;
    const auto [correction, span, error, drift_error, meetings] =
        clock.fit.value_or(trace::ranks::ClockFit{});
    if (meetings == 0) {
      table.add(host, listed, clock.fit.has_value(), 0, none, none, none, none, none, none);
      continue;
    }
    // How far the clock is ahead is the opposite of what corrects it.
    const Nanos start = correction(span.start);
    table.add(host, listed, false, meetings, start, correction(span.end) - start,
              span.start - start, error, (1e6 / (1 + correction.drift)) - 1e6, drift_error * 1e6);
  }
  if (table.rows.size() == 1) table.rows.clear();
  return table;
}

/// The columns that hold a point in time, and those that say whose it is.
struct TimeColumn {
  std::string_view time, pid, rank;
};
constexpr auto kTimeColumns = std::to_array<TimeColumn>({
    {"start_ns", "pid", "rank"},
    {"peak_at_ns", "pid", "rank"},
    {"longest_start_ns", "longest_pid", "longest_rank"},
});

/// Summaries are made before the clocks are known, so that each part is read once.
class TimeCorrector {
 public:
  explicit TimeCorrector(const Job& job) : job_(job) {
    for (std::uint32_t id = 0; id < job.participants.size(); ++id) {
      const Participant& one = job.participants[id];
      owners_[{Cell{one.pid}, to_cell(one.rank)}].push_back(id);
    }
  }

  void correct(Table& table, const TimeColumn& names) {
    const auto position = [&table](std::string_view name) {
      return static_cast<std::size_t>(std::ranges::find(table.columns, name) -
                                      table.columns.begin());
    };
    const std::size_t time = position(names.time);
    const std::size_t pid = position(names.pid);
    const std::size_t rank = position(names.rank);
    const std::size_t host = position("host");
    if (std::max({time, pid, rank}) == table.columns.size()) return;
    for (std::vector<Cell>& row : table.rows) {
      Nanos* const moment = std::get_if<Nanos>(&row[time]);
      const std::vector<std::uint32_t>& ids = owners_[{row[pid], row[rank]}];
      if (moment == nullptr || ids.empty()) continue;
      // Two hosts can have a process with this pid and no rank.
      const std::uint32_t id = *std::ranges::max_element(ids, {}, [&](std::uint32_t candidate) {
        const Participant& one = job_.participants[candidate];
        return std::pair(host < row.size() && row[host] == Cell{one.host},
                         one.life.start <= *moment && *moment <= one.life.end);
      });
      *moment = job_.clocks.correction_for(id)(*moment);
    }
  }

 private:
  const Job& job_;
  std::map<std::pair<Cell, Cell>, std::vector<std::uint32_t>> owners_;
};

}  // namespace

void Summary::merge(Summary&& other) {
  Summary rest = std::move(other);
  for (std::vector<Participant>& part : rest.parts_) parts_.push_back(std::move(part));
}

void Summary::finish(Tables& tables, const Ask& ask) && {
  const Job job(std::move(parts_));
  if (job.clocks.all.size() > 1) {
    TimeCorrector corrector(job);
    for (Table& table : tables) {
      for (const TimeColumn& column : kTimeColumns) corrector.correct(table, column);
    }
  }
  const Lateness lateness(job);
  tables.push_back(stragglers(job, lateness, ask));
  tables.push_back(rank_waits(job, lateness));
  tables.push_back(collectives(job));
  tables.push_back(groups(job));
  tables.push_back(mismatches(job));
  tables.push_back(clocks(job));
}

}  // namespace tracewick::analysis::ranks
