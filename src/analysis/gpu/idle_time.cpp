#include "analysis/gpu/idle_time.hpp"

#include <algorithm>
#include <utility>

#include "analysis/gpu/explanation.hpp"

namespace tracewick::analysis::gpu {
namespace {

struct GpuIdleRow {
  std::string cause;
  bool steady = false;
  std::optional<HostActivity> activity;
  Text name, caller, label, caller_label;
  Nanos total_ns = 0;
  std::int64_t gaps = 0;
  Nanos longest_ns = 0;
  ProcessId longest_process{};
  Moment longest_start_ns;
  std::int64_t longest_pid = 0;
  Number longest_rank;
  Text caller_name, caller_file;
  Number caller_line;
  TRACEWICK_FIELDS(cause, steady, activity, name, caller, label, caller_label, total_ns, gaps,
                   longest_ns, longest_process, longest_start_ns, longest_pid, longest_rank,
                   caller_name, caller_file, caller_line)
};

constexpr bool has_site(IdleCause cause) {
  return cause == IdleCause::kHost || cause == IdleCause::kSync;
}

}  // namespace

IdleShare& IdleShare::operator+=(const IdleShare& other) {
  total += other.total;
  gaps += other.gaps;
  if (other.longest > longest) {
    longest = other.longest;
    longest_start = other.longest_start;
  }
  return *this;
}

DeviceIdle::DeviceIdle(const Timeline& timeline, const Device& device, HostQuestions& questions)
    : timeline_(timeline), span_(device.span) {
  const std::vector<StepWindow>& windows = timeline.steps.list();
  causes_.steps.resize(windows.size());
  // Steps can begin before the device's first work and end after its last.
  Nanos reached = std::min(span_.start, windows.front().time.start);
  auto unseen = timeline.work.unseen.begin();
  for (const Work* item : device.work) {
    for (; unseen != timeline.work.unseen.end() && unseen->start < item->time.start; ++unseen) {
      if (unseen->start > reached && timeline.launches.loop != kNone)
        explain_lateness({reached, unseen->start}, timeline.launches.loop);
      reached = std::max(reached, unseen->end);
    }
    if (item->time.start > reached) explain({reached, item->time.start}, *item);
    reached = std::max(reached, item->time.end);
  }
  count(timeline.launches.list.empty() ? IdleCause::kUnknown : IdleCause::kHost,
        {reached, windows.back().time.end});
  ask(questions);
}

void DeviceIdle::explain(Interval gap, const Work& next) {
  const Launch* const launch = timeline_.launches.of(next);
  if (launch == nullptr) {
    return count(next.issued <= gap.start ? IdleCause::kQueued : IdleCause::kUnknown, gap);
  }
  if (launch->time.end <= gap.start) return count(IdleCause::kQueued, gap);
  const Nanos launched = std::min(launch->time.end, gap.end);
  explain_lateness({gap.start, launched}, launch->thread);
  const bool unseen = gap.end - launched > kLongestLatency;
  count(unseen ? IdleCause::kUnknown : IdleCause::kLaunch, {launched, gap.end});
}

/// Without a wait, the host would be ahead by the wait's length. So a wait that drains the queue is
/// charged at most that much idle time: after a 3 ms wait, a 5 ms gap is 3 ms sync and 2 ms host.
void DeviceIdle::explain_lateness(Interval late, ThreadIndex thread) {
  if (late.start < span_.start) return count(IdleCause::kHost, late);
  const WaitCall* const wait = timeline_.launches.last_wait(thread, late.start);
  if (wait != nullptr && wait->time.end >= late.start) {
    const Nanos spent = wait == lead_.wait ? lead_.spent : 0;
    const Nanos waited = late.start - std::max(wait->time.start, span_.start) - spent;
    if (waited > lead_.left) lead_ = {wait, waited, spent};
  }
  if (lead_.left > 0 && lead_.wait->thread == thread) {
    const Nanos charged = std::min(lead_.left, late.length());
    count(IdleCause::kSync, {late.start, late.start + charged});
    by_wait_[{thread, lead_.wait->time.start}].add_gap(late.start, charged);
    lead_.left -= charged;
    lead_.spent += charged;
    late.start += charged;
  }
  count(IdleCause::kHost, late);
  if (late.length() > 0) late_times_[thread].push_back(late);
}

void DeviceIdle::count(IdleCause cause, Interval time) {
  if (time.end <= time.start) return;
  const auto column = static_cast<std::size_t>(cause);
  timeline_.steps.spread(
      time, [&](std::size_t at, Nanos shared) { causes_.steps[at][column] += shared; });
  if (!span_.contains(time.start)) return;
  causes_.whole[column] += time.length();
  if (!has_site(cause))
    shares_[{cause, timeline_.steps.is_steady_at(time.start)}].add_gap(time.start, time.length());
}

void DeviceIdle::ask(HostQuestions& questions) {
  questions.ask(std::move(late_times_), [this](const Site& site, Interval piece, Interval gap) {
    LateSite& late =
        late_sites_[{IdleCause::kHost, timeline_.steps.is_steady_at(piece.start), site}];
    if (late.in_gap != 0 && late.gap_start != gap.start) {
      late.earlier.add_gap(late.gap_start, std::exchange(late.in_gap, 0));
    }
    late.gap_start = gap.start;
    late.in_gap += piece.length();
  });
  // A wait's first nanosecond tells where it was called from.
  HostQuestions::Times waits;
  for (const auto& [wait, share] : by_wait_) {
    waits[wait.first].push_back({wait.second, wait.second + 1});
  }
  for (auto& [thread, times] : waits) {
    questions.ask({{thread, std::move(times)}},
                  [this, asked = thread](const Site& site, Interval piece, Interval /*whole*/) {
                    const IdleShare& share = by_wait_[{asked, piece.start}];
                    const bool is_steady = timeline_.steps.is_steady_at(share.longest_start);
                    shares_[{IdleCause::kSync, is_steady, site}] += share;
                  });
  }
}

std::map<IdleKey, IdleShare> DeviceIdle::shares() const {
  std::map<IdleKey, IdleShare> shares = shares_;
  for (const auto& [key, late] : late_sites_) {
    IdleShare& share = shares[key] = late.earlier;
    share.add_gap(late.gap_start, late.in_gap);
  }
  return shares;
}

void IdleSites::add(const Input& input) {
  if (input.gpu == nullptr) return;
  const trace::Names& names = input.part.names;
  for (const DeviceIdle& device : input.gpu->idle) {
    for (const auto& [key, share] : device.shares()) {
      const auto& [cause, is_steady, site] = key;
      shares[{cause, is_steady, site.activity, name_or_empty(names, site.name),
              name_or_empty(names, site.caller)}]
          .merge({share, input.owner()});
    }
  }
}

void IdleSites::finish(Tables& tables) const {
  std::vector<GpuIdleRow> rows;
  for (const auto& [key, entry] : shares) {
    const auto& [cause, is_steady, activity, name, caller] = key;
    const auto& [share, owner] = entry;
    rows.push_back({.cause = std::string(kIdleCauses[static_cast<std::size_t>(cause)]),
                    .steady = is_steady,
                    .activity = has_site(cause) ? std::optional(activity) : std::nullopt,
                    .name = text_or_null(located(name, trace::kWholePath)),
                    .caller = text_or_null(located(caller, trace::kWholePath)),
                    .label = text_or_null(brief(name)),
                    .caller_label = text_or_null(brief(caller)),
                    .total_ns = share.total,
                    .gaps = share.gaps,
                    .longest_ns = share.longest,
                    .longest_process = owner.process,
                    .longest_start_ns = share.longest_start,
                    .longest_pid = owner.pid,
                    .longest_rank = owner.rank,
                    .caller_name = text_or_null(caller.text),
                    .caller_file = text_or_null(caller.file),
                    .caller_line = unless_zero(caller.line)});
  }
  tables.emplace_back("gpu_idle", ranked(std::move(rows), &GpuIdleRow::total_ns));
}

}  // namespace tracewick::analysis::gpu
