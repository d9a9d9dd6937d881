#include "analysis/ranks/waits.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace tracewick::analysis::ranks {
namespace {

struct RankWaitRow {
  Owner owner;
  Number step;
  Nanos wait_ns = 0, transfer_ns = 0, late_ns = 0;
  bool warm_up = false;
  TRACEWICK_FIELDS(owner, step, wait_ns, transfer_ns, late_ns, warm_up)
};

struct HistoryWaitRow {
  Owner owner;
  Number first_step;
  Moment start_ns;
  Text group, group_ranks;
  std::int64_t calls = 0;
  Nanos blocked_ns = 0;
  Number wait_ns, transfer_ns, late_ns;
  bool estimated = false;
  TRACEWICK_FIELDS(owner, first_step, start_ns, group, group_ranks, calls, blocked_ns, wait_ns,
                   transfer_ns, late_ns, estimated)
};

void add_waits(RankWaits& sum, const RankWaits& more) {
  sum = {sum.wait + more.wait, sum.transfer + more.transfer, sum.late + more.late,
         sum.is_estimated || more.is_estimated};
}

/// An asynchronous call can outlast the step that issued it.
RankWaits within(RankWaits waits, Nanos time) {
  waits.wait = std::min(waits.wait, time);
  waits.transfer = std::max<Nanos>(0, std::min(waits.transfer, time - waits.wait));
  return waits;
}

/// Gives `visit` each measured call with what it adds. Calls that overlap count each moment once.
void for_each_measured(const Job& job, const Lateness& lateness, std::uint32_t id,
                       const auto& visit) {
  const Participant& own = job.participants[id];
  Uncounted standing;
  Uncounted waiting;
  Uncounted running;
  for (std::uint32_t at = 0; at < own.calls.size(); ++at) {
    const Call& call = own.calls[at];
    if (!own.steps.list.empty() && call.step == kNone) continue;
    if (job.arrivals(job.match_of({id, at})).empty()) continue;
    const Lateness::Figures& figures = lateness[{id, at}];
    const Nanos all_there = call.start + figures.wait;
    const Nanos wait = standing.part_of(stood_still(call, all_there));
    const Nanos transfer =
        running.part_of({call.start, call.end}) - waiting.part_of({call.start, all_there});
    visit(call, RankWaits{wait, transfer, figures.late});
  }
}

/// Adds one row for each step, or one in all without steps. Adds none if no call was measured.
void add_step_rows(const Job& job, const Lateness& lateness, std::uint32_t id,
                   std::vector<RankWaitRow>& rows) {
  const Participant& own = job.participants[id];
  const std::vector<trace::Step>& steps = own.steps.list;
  std::vector<RankWaits> sums;
  for_each_measured(job, lateness, id, [&](const Call& call, const RankWaits& waits) {
    sums.resize(std::max<std::size_t>(1, steps.size()));
    add_waits(sums[steps.empty() ? 0 : call.step], waits);
  });
  for (std::size_t at = 0; at < sums.size(); ++at) {
    const RankWaits sum =
        within(sums[at], steps.empty() ? trace::kAllTime.end : steps[at].time.length());
    rows.push_back({{own.id, own.pid, own.rank},
                    steps.empty() ? Number() : steps[at].number,
                    sum.wait,
                    sum.transfer,
                    sum.late,
                    !steps.empty() && !steps[at].is_steady()});
  }
}

/// Works out the waits of every participant, for each row of its history and each of its groups.
class WaitsByRow {
 public:
  WaitsByRow(const Job& job, const Lateness& lateness, Histories histories)
      : job_(job), histories_(histories), waits_(histories.size()) {
    for (std::uint32_t id = 0; id < histories.size(); ++id) {
      const Nanos from = job.participants[id].calls_from;
      if (from != trace::kAllTime.start)
        calls_from_ = std::max(calls_from_, job.clocks.correction_for(id)(from));
    }
    for (std::uint32_t id = 0; id < histories.size(); ++id) {
      if (histories[id] != nullptr) add_measured(lateness, id);
    }
    if (calls_from_ == trace::kAllTime.start) return;
    // A history sums the kernels of all groups together. That sum goes to the largest group.
    std::vector<const trace::ranks::Team*> teams;
    teams.reserve(job.matching.teams.size());
    for (const trace::ranks::Team& team : job.matching.teams) teams.push_back(&team);
    std::ranges::stable_sort(teams, std::greater{},
                             [](const auto* team) { return team->members.size(); });
    std::vector<bool> has_used_kernels(histories.size());
    for (const trace::ranks::Team* const team : teams) add_estimates(*team, has_used_kernels);
  }

  /// By row and group.
  using OfParticipant = std::map<std::pair<std::size_t, std::uint32_t>, RankWaits>;
  [[nodiscard]] const OfParticipant& of(std::uint32_t id) const { return waits_[id]; }

  /// Whether every rank still has all its calls of that time.
  [[nodiscard]] bool is_measured(std::uint32_t id, const trace::Stretch& row) const {
    return calls_from_ == trace::kAllTime.start ||
           job_.clocks.correction_for(id)(row.time.start) >= calls_from_;
  }

 private:
  void add_measured(const Lateness& lateness, std::uint32_t id) {
    const std::vector<trace::Stretch>& rows = histories_[id]->stretches.rows;
    const std::vector<trace::Step>& steps = job_.participants[id].steps.list;
    const trace::ranks::Correction correction = job_.clocks.correction_for(id);
    for_each_measured(job_, lateness, id, [&](const Call& call, const RankWaits& waits) {
      const Nanos time =
          steps.empty() ? correction.undone(call.start) : steps[call.step].time.start;
      const auto row = std::ranges::upper_bound(
          rows, time, {}, [](const trace::Stretch& one) { return one.time.end; });
      if (row != rows.end() && time >= row->time.start &&
          (row->steps == 0 || is_measured(id, *row)))
        add_waits(waits_[id][{row - rows.begin(), call.group}], waits);
    });
  }

  struct Member {
    std::uint32_t id = 0;
    std::uint32_t group = 0;
    std::size_t row = 0;
    Nanos time = 0;  ///< In the group's calls.
  };

  void add_estimates(const trace::ranks::Team& team, std::vector<bool>& has_used_kernels) {
    if (team.members.size() < 2) return;
    std::map<std::pair<std::int64_t, std::int64_t>, std::vector<Member>> by_steps;
    for (const std::uint32_t id : team.members) {
      const Participant& own = job_.participants[id];
      const auto group = static_cast<std::uint32_t>(std::ranges::find(own.groups, team.group) -
                                                    own.groups.begin());
      const bool is_on_device = std::ranges::any_of(
          own.calls, [group](const Call& call) { return call.group == group && call.on_device; });
      if (histories_[id] == nullptr || (is_on_device && has_used_kernels[id])) return;
      if (is_on_device) has_used_kernels[id] = true;
      const std::vector<trace::Stretch>& rows = histories_[id]->stretches.rows;
      for (std::size_t at = 0; at < rows.size(); ++at) {
        const trace::Stretch& row = rows[at];
        const auto entry = std::ranges::find(row.groups, group, &trace::GroupTime::group);
        const bool is_known =
            is_on_device ? row.gpu_busy.has_value() : row.split.time == row.duration;
        if (row.steps == 0 || is_measured(id, row) || entry == row.groups.end() || !is_known)
          continue;
        by_steps[{row.first_step, row.steps}].push_back(
            {id, group, at, is_on_device ? row.gpu_communication : entry->blocked});
      }
    }
    for (auto& [steps, members] : by_steps) {
      if (members.size() == team.members.size()) add_estimate(members);
    }
  }

  /// The last rank to arrive spends the least time in the calls, so its time is the transfer.
  void add_estimate(std::vector<Member>& members) {
    std::ranges::sort(members, std::greater{}, &Member::time);
    const Nanos typical = members[(members.size() - 1) / 2].time;
    const Nanos least = members.back().time;
    for (const Member& one : members) {
      waits_[one.id][{one.row, one.group}] = {one.time - least, least,
                                              std::max<Nanos>(0, typical - one.time), true};
    }
  }

  const Job& job_;
  Histories histories_;
  Nanos calls_from_ = trace::kAllTime.start;  // On the job's clock.
  std::vector<OfParticipant> waits_;
};

void add_group_rows(const Participant& own, const History::Process& history,
                    const WaitsByRow::OfParticipant& waits, std::vector<HistoryWaitRow>& rows) {
  for (std::size_t at = 0; at < history.stretches.rows.size(); ++at) {
    const trace::Stretch& stretch = history.stretches.rows[at];
    for (const auto& [group, calls, blocked] : stretch.groups) {
      HistoryWaitRow& row =
          rows.emplace_back(HistoryWaitRow{.owner = history.owner,
                                           .start_ns = stretch.time.start,
                                           .calls = calls,
                                           .blocked_ns = std::min(blocked, stretch.duration)});
      if (stretch.steps != 0) row.first_step = stretch.first_step;
      if (!group || *group >= own.groups.size()) continue;
      row.group = own.groups[*group].name;
      row.group_ranks = own.groups[*group].ranks;
      const auto found = waits.find({at, *group});
      if (found == waits.end()) continue;
      const RankWaits sum = within(found->second, stretch.duration);
      std::tie(row.wait_ns, row.transfer_ns, row.late_ns, row.estimated) =
          std::tie(sum.wait, sum.transfer, sum.late, sum.is_estimated);
    }
  }
}

}  // namespace

std::vector<History::Process*> histories_of(const Job& job, History& history) {
  std::unordered_map<ProcessId, History::Process*> by_id;
  for (History::Process& process : history.processes) by_id[process.owner.process] = &process;
  std::vector<History::Process*> histories;
  histories.reserve(job.participants.size());
  for (const Participant& one : job.participants) histories.push_back(by_id[one.id]);
  return histories;
}

Table rank_waits(const Job& job, const Lateness& lateness) {
  std::vector<RankWaitRow> rows;
  std::multimap<std::optional<std::int64_t>, std::uint32_t> by_rank;
  for (std::uint32_t id = 0; id < job.participants.size(); ++id) {
    by_rank.emplace(job.participants[id].rank, id);
  }
  for (const auto& [rank, id] : by_rank) add_step_rows(job, lateness, id, rows);
  return {"rank_waits", std::move(rows)};
}

Table no_rank_waits() { return {"rank_waits", std::vector<RankWaitRow>()}; }

Table history_waits(const Job& job, const Lateness& lateness, Histories histories, bool is_brief) {
  const WaitsByRow all(job, lateness, histories);
  std::vector<HistoryWaitRow> rows;
  for (std::uint32_t id = 0; id < histories.size(); ++id) {
    if (histories[id] == nullptr) continue;
    History::Process& history = *histories[id];
    if (!is_brief) add_group_rows(job.participants[id], history, all.of(id), rows);
    if (all.of(id).empty()) continue;
    const std::vector<trace::Stretch>& stretches = history.stretches.rows;
    for (const trace::Stretch& row : stretches)
      history.waits.push_back(all.is_measured(id, row) ? std::optional(RankWaits()) : std::nullopt);
    for (const auto& [place, waits] : all.of(id)) {
      RankWaits sum = history.waits[place.first].value_or(RankWaits());
      add_waits(sum, waits);
      history.waits[place.first] = sum;
    }
    for (std::size_t at = 0; at < stretches.size(); ++at) {
      // Without steps, a long wait belongs to the row in which it began.
      std::optional<RankWaits>& sum = history.waits[at];
      if (sum)
        sum = within(*sum, stretches[at].steps == 0 ? trace::kAllTime.end : stretches[at].duration);
    }
  }
  return {"history_waits", std::move(rows)};
}

}  // namespace tracewick::analysis::ranks
