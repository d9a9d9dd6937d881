#include "analysis/ranks/summary.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>
#include <utility>

#include "analysis/gpu/explanation.hpp"
#include "analysis/ranks/mismatches.hpp"
#include "analysis/ranks/traffic.hpp"
#include "trace/merge_runs.hpp"
#include "trace/ranks/rank_list.hpp"

namespace tracewick::analysis::ranks {
namespace {

struct ClockRow {
  Text host;
  std::string ranks;
  bool reference = false;
  std::uint64_t collectives = 0;
  Number start_ns, duration_ns, offset_ns, error_ns;
  std::optional<double> drift_ppm, drift_error_ppm;
  TRACEWICK_FIELDS(host, ranks, reference, collectives, start_ns, duration_ns, offset_ns, error_ns,
                   drift_ppm, drift_error_ppm)
};

Table clocks(const Job& job) {
  std::vector<ClockRow> rows;
  for (const trace::ranks::Clock& clock : job.clocks.all) {
    std::vector<std::int64_t> ranks;
    bool matters = clock.is_named;
    for (const std::uint32_t id : clock.participants) {
      ranks.push_back(job.participants[id].rank.value_or(-1));
      matters = matters || !job.participants[id].calls.empty();
    }
    if (!matters) continue;
    const Text host = text_or_null(job.participants[clock.participants.front()].host);
    const std::string listed = trace::ranks::rank_list(ranks);

    const auto [correction, span, error, drift_error, meetings] =
        clock.fit.value_or(trace::ranks::ClockFit{});
    if (meetings == 0) {
      rows.push_back({.host = host, .ranks = listed, .reference = clock.fit.has_value()});
      continue;
    }
    // How far the clock is ahead is the opposite of what corrects it.
    const Nanos start = correction(span.start);
    rows.push_back({.host = host,
                    .ranks = listed,
                    .collectives = meetings,
                    .start_ns = start,
                    .duration_ns = correction(span.end) - start,
                    .offset_ns = span.start - start,
                    .error_ns = error,
                    .drift_ppm = (1e6 / (1 + correction.drift)) - 1e6,
                    .drift_error_ppm = drift_error * 1e6});
  }
  if (rows.size() == 1) rows.clear();
  return {"clocks", std::move(rows)};
}

/// Summaries are made before the clocks are known, so that each part is read once.
void move_to_job_clock(const Job& job, Tables& tables) {
  std::unordered_map<ProcessId, trace::ranks::Correction> corrections;
  for (std::size_t id = 0; id < job.participants.size(); ++id)
    corrections[job.participants[id].id] = job.clocks.correction_for(id);
  for (const Table& table : tables) {
    table.move_moments([&](ProcessId process, Nanos time) { return corrections[process](time); });
  }
}

/// How long the rank went on working during a call. Where the trace cannot tell, it stood still.
Nanos worked_during(const Call& call, const Input& input, const std::vector<Interval>& computing) {
  const Interval time{call.start, call.end};
  if (!call.on_device) {
    return input.host.held.covers(time) ? time.length() - input.host.blocked.within(time) : 0;
  }
  const auto after = std::ranges::lower_bound(computing, time.end, {}, &Interval::start);
  return after == computing.begin() ? 0 : time.shared_with({time.start, std::prev(after)->end});
}

/// By start. Each ends when all that began until then has.
std::vector<Interval> compute_kernels(const Input& input) {
  std::vector<Interval> all;
  if (input.gpu == nullptr) return all;
  for (const gpu::Stream& stream : input.gpu->timeline.work.streams) {
    for (const gpu::Work& item : stream.work) {
      if (item.kind == gpu::WorkKind::kCompute) all.push_back(item.time);
    }
  }
  trace::merge_runs(all, &Interval::start);
  for (std::size_t at = 1; at < all.size(); ++at)
    all[at].end = std::max(all[at].end, all[at - 1].end);
  return all;
}

void find_bursts(const Input& input, std::vector<Call>& calls) {
  // A kernel that starts this soon after the one before was waiting in its stream's queue.
  constexpr Nanos kQueuedWithin = 100'000;
  // A rank that stood still for less than this part of a call did not wait for it.
  constexpr Nanos kWaitedOneIn = 10;
  const std::vector<Interval> computing = compute_kernels(input);
  Nanos busy_until = trace::kAllTime.start;
  bool has_waited = true;
  for (std::size_t at = 0; at < calls.size(); ++at) {
    Call& call = calls[at];
    if (call.end == kUnknown) continue;
    const Nanos issued = call.on_device ? call.start - kQueuedWithin
                                        : input.process.communication.collectives[at].call.start;
    call.worked = worked_during(call, input, computing);
    call.joins_previous = !has_waited || issued < busy_until;
    busy_until = std::max(busy_until, call.end);
    has_waited = kWaitedOneIn * (call.end - call.start - call.worked) >= call.end - call.start;
  }
}

}  // namespace

void Summary::add(const Input& input) {
  Participant& one =
      participants.emplace_back(trace::ranks::participant_of(input.process, input.position));
  one.part = static_cast<std::uint32_t>(input.number.index);
  if (!one.calls.empty()) find_bursts(input, one.calls);
}

void Summary::finish(Tables& tables, const Ask& ask) {
  std::vector<std::vector<Participant>> parts(participants.empty() ? 0
                                                                   : participants.back().part + 1);
  for (Participant& one : std::exchange(participants, {}))
    parts[one.part].push_back(std::move(one));
  const Job job(std::move(parts));
  if (job.clocks.all.size() > 1) move_to_job_clock(job, tables);
  const Lateness lateness(job);
  tables.push_back(stragglers(job, lateness, ask));
  tables.push_back(rank_waits(job, lateness));
  tables.push_back(collectives(job));
  tables.push_back(groups(job));
  tables.push_back(mismatches(job));
  tables.push_back(clocks(job));
}

}  // namespace tracewick::analysis::ranks
