#include "readers/wick/collectives.hpp"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "format/codec.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::wick {
namespace {

using format::backend_for;
using format::CollectiveEvent;
using format::take;

static_assert(static_cast<int>(trace::CollectiveKind::kReceive) ==
              static_cast<int>(format::CollectiveKind::kReceive));

std::optional<std::int64_t> if_known(std::int64_t value) {
  return value < 0 ? std::nullopt : std::optional(value);
}

trace::Collective describe(const format::Collective& record, const trace::Group& group) {
  const bool is_known = record.kind <= format::CollectiveKind::kReceive;
  trace::Collective call{
      .kind = is_known ? static_cast<trace::CollectiveKind>(record.kind) : trace::CollectiveKind{},
      .sequence = if_known(record.sequence),
      .input_bytes = if_known(record.input_bytes),
      .output_bytes = if_known(record.output_bytes),
      .tag = record.tag,
      .tid = record.tid};
  const auto position = static_cast<std::size_t>(record.peer);
  if (position < group.ranks.size()) call.peer = group.ranks[position];
  return call;
}

}  // namespace

bool CollectiveRecords::add(unsigned type, std::string_view payload) {
  if (type == format::CollectiveProgress::kType) {
    if (const auto progress = take<format::CollectiveProgress>(payload)) add_progress(*progress);
  } else if (type == format::Collective::kType) {
    const auto record = take<format::Collective>(payload);
    // Each chunk repeats some earlier calls.
    if (record && (calls_.empty() || calls_.back().record.id < record->id)) {
      calls_.push_back({*record});
      last_time_ = std::max(last_time_, format::Ticks{record->time});
    } else if (Call* const known = record ? find(record->id) : nullptr) {
      known->may_have_ended_unseen = false;
    }
  } else if (type == format::Blocked::kType) {
    if (const auto blocked = take<format::Blocked>(payload)) blocked_.push_back(*blocked);
  } else if (type == format::Group::kType) {
    if (const auto record = take<format::Group>(payload)) {
      const std::size_t split = std::min(payload.find('\0'), payload.size());
      groups_[std::uint32_t{record->id}] = {
          trace::valid_utf8(payload.substr(0, split)), record->generation,
          trace::valid_utf8(payload.substr(std::min(split + 1, payload.size())))};
    }
  } else if (type == format::Members::kType) {
    if (const auto record = take<format::Members>(payload)) add_members(record->group, payload);
  } else {
    return false;
  }
  return true;
}

void CollectiveRecords::add_members(std::uint32_t group, std::string_view runs) {
  trace::Members& ranks = groups_[group].ranks;
  while (const auto run = take<format::RankRun>(runs)) {
    ranks.add(run->first, run->stride, run->count);
  }
}

CollectiveRecords::Call* CollectiveRecords::find(std::uint64_t id) {
  if (!calls_.empty() && calls_.back().record.id == id) return &calls_.back();
  const auto found = std::ranges::lower_bound(
      calls_, id, {}, [](const Call& call) -> std::uint64_t { return call.record.id; });
  return found != calls_.end() && found->record.id == id ? &*found : nullptr;
}

void CollectiveRecords::add_progress(const format::CollectiveProgress& progress) {
  Call* const call = find(progress.id);
  if (call == nullptr) return;
  last_time_ = std::max(last_time_, format::Ticks{progress.time});
  if (progress.event == CollectiveEvent::kReturned) {
    call->returned = progress.time;
  } else if (progress.event == CollectiveEvent::kStarted) {
    if (call->started == 0) call->started = progress.time;
    call->ended = 0;
  } else if (progress.event == CollectiveEvent::kPending ||
             progress.event == CollectiveEvent::kAbandoned) {
    call->was_queued = progress.event == CollectiveEvent::kPending;
  } else if (progress.event == CollectiveEvent::kCompleted) {
    call->completed = progress.time;
  } else if (progress.event <= CollectiveEvent::kFailed) {
    call->ended = progress.time;
    call->failed = call->failed || progress.event == CollectiveEvent::kFailed;
  }
}

void CollectiveRecords::end_snapshot() {
  for (Call& call : calls_) call.may_have_ended_unseen = true;
  in_snapshots_ = calls_.size();
}

std::map<std::uint32_t, std::uint32_t> CollectiveRecords::positions() const {
  std::map<std::uint32_t, std::uint32_t> found;
  for (const auto& [id, group] : groups_) found.emplace(id, found.size());
  return found;
}

trace::Nanos CollectiveRecords::complete_from(const ClockMap& clock, bool were_overwritten) const {
  if (!were_overwritten || calls_.empty()) return trace::kAllTime.start;
  const std::size_t first = std::min(in_snapshots_ + format::kMostRepeatedCalls, calls_.size() - 1);
  return clock(calls_[first].record.time);
}

std::vector<trace::Interval> CollectiveRecords::blocked_times(const ClockMap& clock,
                                                              std::int64_t tid) const {
  std::vector<trace::Interval> times;
  for (const format::Blocked& blocked : blocked_) {
    const trace::Nanos reached = times.empty() ? trace::kAllTime.start : times.back().end;
    const trace::Interval time{std::max(reached, clock(blocked.start)), clock(blocked.end)};
    if (std::cmp_equal(std::uint32_t{blocked.tid}, tid) && time.start < time.end)
      times.push_back(time);
  }
  return times;
}

void CollectiveRecords::add_times(const Call& stored, std::string_view backends,
                                  ClockMap::Cursor& nanos, format::Ticks process_end,
                                  trace::Collective& call) {
  const trace::Nanos issued = nanos(stored.record.time);
  const auto later = [&](format::Ticks ticks) { return std::max(issued, nanos(ticks)); };
  call.call = {issued, later(stored.returned != 0 ? stored.returned : process_end)};

  const bool device = stored.record.has_device_tensors != 0;
  const std::string_view backend = backend_for(backends, device);
  if (stored.was_queued) {
    call.completion =
        stored.completed != 0 ? trace::Completion::kDone : trace::Completion::kPending;
    if (const format::Ticks told = std::max(stored.completed, stored.ended); told != 0)
      call.completed = later(told);
    call.on_device = device;
    if (!device) std::tie(call.start, call.end) = std::pair(issued, call.completed);
  } else if (stored.started != 0 || stored.ended != 0) {
    call.start = later(stored.started);
    if (stored.ended != 0) call.end = std::max(*call.start, later(stored.ended));
  } else if (format::queues_on_host(backend, device)) {
    // Still queued.
  } else if (device) {
    call.on_device = true;
  } else {
    call.start = issued;
    if (stored.returned != 0) call.end = call.call.end;
  }
}

trace::Communication CollectiveRecords::resolve(const ClockMap& clock, format::Ticks process_end,
                                                std::int64_t loop_tid,
                                                bool were_overwritten) const {
  trace::Communication all;
  std::map<std::uint32_t, std::uint32_t> positions = this->positions();
  for (const auto& [id, group] : groups_) all.groups.push_back(group);
  all.complete_from = complete_from(clock, were_overwritten);
  all.blocked = blocked_times(clock, loop_tid);
  std::vector<bool> used_device(all.groups.size());
  ClockMap::Cursor nanos(clock);
  all.collectives.reserve(calls_.size());
  for (const Call& stored : calls_) {
    if (stored.may_have_ended_unseen && !stored.is_over()) continue;
    const auto [position, is_new] =
        positions.try_emplace(std::uint32_t{stored.record.group}, all.groups.size());
    if (is_new) {
      all.groups.emplace_back();
      used_device.push_back(false);
    }
    const trace::Group& group = all.groups[position->second];
    trace::Collective& call = all.collectives.emplace_back(describe(stored.record, group));
    call.group = position->second;
    call.failed = stored.failed;
    if (stored.record.has_device_tensors != 0) used_device[call.group] = true;
    add_times(stored, group.backend, nanos, process_end, call);
  }
  // Ids and timestamps can be in a different order if the calls come from different threads.
  const auto issue = [](const trace::Collective& call) { return call.call.start; };
  if (!std::ranges::is_sorted(all.collectives, {}, issue)) {
    std::ranges::stable_sort(all.collectives, {}, issue);
  }
  for (std::size_t at = 0; at < all.groups.size(); ++at) {
    all.groups[at].backend = std::string(backend_for(all.groups[at].backend, used_device[at]));
  }
  return all;
}

}  // namespace tracewick::readers::wick
