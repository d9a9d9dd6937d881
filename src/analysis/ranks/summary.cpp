#include "analysis/ranks/summary.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "analysis/gpu/explanation.hpp"
#include "analysis/ranks/mismatches.hpp"
#include "analysis/ranks/waits.hpp"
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
    if (input.host.held.covers(time)) return time.length() - input.host.blocked.within(time);
    const std::vector<Interval>& blocked = input.process.communication.blocked;
    Nanos worked = blocked.empty() ? 0 : time.length();
    for (auto one = std::ranges::upper_bound(blocked, time.start, {}, &Interval::end);
         one != blocked.end() && one->start < time.end; ++one) {
      worked -= one->shared_with(time);
    }
    return worked;
  }
  const auto after = std::ranges::lower_bound(computing, time.end, {}, &Interval::start);
  return after == computing.begin() ? 0 : time.shared_with({time.start, std::prev(after)->end});
}

/// Sorted by start. Each end is raised to the latest end so far.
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

void find_bursts(const Input& input, const trace::Communication& all, std::vector<Call>& calls) {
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
    const Nanos issued =
        call.on_device ? call.start - kQueuedWithin : all.collectives[at].call.start;
    call.worked = worked_during(call, input, computing);
    call.joins_previous = !has_waited || issued < busy_until;
    busy_until = std::max(busy_until, call.end);
    has_waited = kWaitedOneIn * (call.end - call.start - call.worked) >= call.end - call.start;
  }
}

/// The time from which calls are compared one by one. Earlier calls are judged from the history. A
/// brief report of a large job starts later, to bound its memory.
Nanos first_compared(const Input& input) {
  constexpr std::size_t kMostCallsInAll = 400'000;
  constexpr std::size_t kFewestCalls = 2048;
  const trace::Process& process = input.process;
  const std::vector<trace::Collective>& calls = process.communication.collectives;
  const std::vector<trace::Step>& steps = process.steps.list;
  Nanos from = process.communication.complete_from;
  if (!input.is_brief || process.history.steps == 0) return from;
  const std::size_t most = std::max(kFewestCalls, kMostCallsInAll / input.number.count);
  if (calls.size() > most) from = std::max(from, calls[calls.size() - most].call.start);
  if (steps.size() > most) from = std::max(from, steps[steps.size() - most].host.start);
  return from;
}

/// Drops the calls before `from`, except failed or stuck ones and the last of each group.
trace::Process with_calls_from(Nanos from, const trace::Process& whole) {
  trace::Process process{.id = whole.id,
                         .pid = whole.pid,
                         .rank = whole.rank,
                         .host = whole.host,
                         .clock = whole.clock,
                         .state = whole.state,
                         .time = whole.time,
                         .steps = {whole.steps.source, whole.steps.tid},
                         .preparation = {.imports = whole.preparation.imports},
                         .communication = {whole.communication.groups, {}, from},
                         .tracks = whole.tracks};
  std::ranges::copy_if(whole.steps.list, std::back_inserter(process.steps.list),
                       [from](const trace::Step& step) { return step.host.start >= from; });
  std::vector<bool> has_later(whole.communication.groups.size());
  std::vector<trace::Collective>& kept = process.communication.collectives;
  for (const trace::Collective& call : std::views::reverse(whole.communication.collectives)) {
    const bool is_stuck = call.failed || (!call.end && !call.on_device);
    if (call.call.start >= from || is_stuck || !has_later[call.group]) kept.push_back(call);
    has_later[call.group] = true;
  }
  std::ranges::reverse(kept);
  return process;
}

}  // namespace

void Summary::add(const Input& input) {
  const bool has_calls = !input.process.communication.collectives.empty();
  const Nanos from = has_calls ? first_compared(input) : trace::kAllTime.start;
  const std::optional<trace::Process> latest =
      from == trace::kAllTime.start ? std::nullopt
                                    : std::optional(with_calls_from(from, input.process));
  const trace::Process& process = latest ? *latest : input.process;
  Participant& one =
      participants.emplace_back(trace::ranks::participant_of(process, input.position));
  one.part = static_cast<std::uint32_t>(input.number.index);
  if (has_calls) find_bursts(input, process.communication, one.calls);
  if (!latest) return;
  for (const trace::Traffic& sums : input.process.history.traffic) {
    const trace::Collective& call = sums.example;
    traffic.push_back({one.id, call.group, call.kind,
                       trace::ranks::size_of(call, one.groups[call.group].size), sums.calls,
                       sums.timed_calls, sums.time});
  }
}

void Summary::finish(Tables& tables, History& history, const Ask& ask) {
  std::vector<std::vector<Participant>> parts(participants.empty() ? 0
                                                                   : participants.back().part + 1);
  for (Participant& one : std::exchange(participants, {}))
    parts[one.part].push_back(std::move(one));
  const Job job(std::move(parts));
  const Lateness lateness(job);
  const std::vector<History::Process*> histories = histories_of(job, history);
  Table waits = history_waits(job, lateness, histories, history.is_brief);
  history.add_tables(tables);
  tables.push_back(stragglers(job, lateness, histories, ask));
  tables.push_back(history.is_brief ? no_rank_waits() : rank_waits(job, lateness));
  tables.push_back(std::move(waits));
  if (job.clocks.all.size() > 1) move_to_job_clock(job, tables);
  tables.push_back(collectives(job, traffic));
  tables.push_back(groups(job, traffic));
  tables.push_back(mismatches(job));
  tables.push_back(clocks(job));
}

}  // namespace tracewick::analysis::ranks
