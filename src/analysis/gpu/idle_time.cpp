#include "analysis/gpu/idle_time.hpp"

#include <algorithm>
#include <utility>

namespace tracewick::analysis::gpu {
namespace {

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
  for (const Work* item : device.work) {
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
  explain_lateness({gap.start, launched}, launch->lane);
  const bool unseen = gap.end - launched > kLongestLatency;
  count(unseen ? IdleCause::kUnknown : IdleCause::kLaunch, {launched, gap.end});
}

/// Had the host not waited, it would have been further on by as long as it waited. So a wait
/// that drains the queue answers for that much of the lateness after it, and no more.
void DeviceIdle::explain_lateness(Interval late, Lane lane) {
  if (late.start < span_.start) return count(IdleCause::kHost, late);
  const WaitCall* const wait = timeline_.launches.last_wait(lane, late.start);
  if (wait != nullptr && wait->time.end >= late.start) {
    const Nanos spent = wait == lead_.wait ? lead_.spent : 0;
    const Nanos waited = late.start - std::max(wait->time.start, span_.start) - spent;
    if (waited > lead_.left) lead_ = {wait, waited, spent};
  }
  if (lead_.left > 0 && lead_.wait->lane == lane) {
    const Nanos charged = std::min(lead_.left, late.length());
    count(IdleCause::kSync, {late.start, late.start + charged});
    by_wait_[{lane, lead_.wait->time.start}].add_gap(late.start, charged);
    lead_.left -= charged;
    lead_.spent += charged;
    late.start += charged;
  }
  count(IdleCause::kHost, late);
  if (late.length() > 0) late_times_[lane].push_back(late);
}

void DeviceIdle::count(IdleCause cause, Interval time) {
  if (time.end <= time.start) return;
  const auto column = static_cast<std::size_t>(cause);
  timeline_.steps.spread(
      time, [&](std::size_t at, Nanos shared) { causes_.steps[at][column] += shared; });
  if (!span_.contains(time.start)) return;
  causes_.whole[column] += time.length();
  by_cause_[column].add_gap(time.start, time.length());
}

void DeviceIdle::ask(HostQuestions& questions) {
  questions.ask(std::move(late_times_), [this](const Site& site, Interval piece, Interval gap) {
    LateSite& late = late_sites_[site];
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
  for (auto& [lane, times] : waits) {
    questions.ask({{lane, std::move(times)}},
                  [this, asked = lane](const Site& site, Interval piece, Interval /*whole*/) {
                    sync_sites_[site] += by_wait_[{asked, piece.start}];
                  });
  }
}

std::map<std::pair<IdleCause, Site>, IdleShare> DeviceIdle::shares() const {
  std::map<std::pair<IdleCause, Site>, IdleShare> shares;
  for (const auto& [site, late] : late_sites_) {
    IdleShare& share = shares[{IdleCause::kHost, site}] = late.earlier;
    share.add_gap(late.gap_start, late.in_gap);
  }
  for (const auto& [site, share] : sync_sites_) shares[{IdleCause::kSync, site}] = share;
  for (std::size_t at = 0; at < by_cause_.size(); ++at) {
    const auto cause = static_cast<IdleCause>(at);
    if (!has_site(cause) && by_cause_[at].total != 0) shares[{cause, {}}] = by_cause_[at];
  }
  return shares;
}

void IdleSites::Entry::add(const Entry& other) {
  share += other.share;
  if (share.longest != other.share.longest || share.longest_start != other.share.longest_start)
    return;
  pid = other.pid;
  rank = other.rank;
}

void IdleSites::add(const trace::Names& names, const trace::Process& process,
                    const DeviceIdle& idle) {
  for (const auto& [key, share] : idle.shares()) {
    const auto& [cause, site] = key;
    shares_[{cause, site.activity, describe(names, site.name), describe(names, site.caller)}].add(
        {share, process.pid, process.rank});
  }
}

void IdleSites::merge(const IdleSites& other) {
  for (const auto& [key, entry] : other.shares_) shares_[key].add(entry);
}

void IdleSites::append_to(Tables& tables) const {
  Table table{"gpu_idle",
              {"cause", "activity", "name", "caller", "total_ns", "gaps", "longest_ns",
               "longest_start_ns", "longest_pid", "longest_rank"}};
  for (const auto& [key, entry] : shares_) {
    const IdleShare& share = entry.share;
    const auto& [cause, activity, name, caller] = key;
    table.add(kIdleCauses[static_cast<std::size_t>(cause)],
              has_site(cause) ? std::optional(label_of(activity)) : std::nullopt,
              text_or_null(name), text_or_null(caller), share.total, share.gaps, share.longest,
              share.longest_start, entry.pid, entry.rank);
  }
  table.rank_by("total_ns");
  tables.push_back(std::move(table));
}

}  // namespace tracewick::analysis::gpu
