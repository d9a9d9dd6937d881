#include "recorder/collective_log.hpp"

#include <algorithm>
#include <atomic>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tracewick::recorder {
namespace {

using format::CollectiveEvent;
using format::CollectiveKind;
using format::CollectiveProgress;
using format::units_for;

static_assert(TW_SEND == static_cast<int>(CollectiveKind::kSend) &&
              TW_RECEIVE == static_cast<int>(CollectiveKind::kReceive));

/// A job may use a new tag for each message.
constexpr std::size_t kMostChannels = 1U << 16U;

constexpr std::size_t kMostPendingRepeated = format::kMostRepeatedCalls / 2;

/// Some 40 microseconds. Shorter waits count in the history, but are not worth a record.
constexpr Ticks kLongWait = 8 * format::kShortDeltaLimit;

bool is_point_to_point(CollectiveKind kind) {
  return kind == CollectiveKind::kSend || kind == CollectiveKind::kReceive;
}

auto channel_of(const format::Collective& record) {
  using Key = std::tuple<std::uint32_t, CollectiveKind, std::int32_t, std::int32_t>;
  const std::uint32_t group = record.group;
  return is_point_to_point(record.kind)
             ? Key(group, record.kind, std::int32_t{record.peer}, std::int32_t{record.tag})
             : Key(group, CollectiveKind::kOther, 0, 0);
}

std::vector<format::RankRun> runs_of(std::span<const std::int32_t> ranks) {
  std::vector<format::RankRun> runs;
  std::int32_t before = 0;
  for (const std::int32_t rank : ranks) {
    if (!runs.empty() && (runs.back().count == 1 || runs.back().stride == rank - before)) {
      runs.back().stride = rank - before;
      runs.back().count += 1;
    } else {
      runs.push_back({rank, 1, 1});
    }
    before = rank;
  }
  return runs;
}

}  // namespace

void CollectiveLog::define(const tw_group& group) {
  const std::scoped_lock lock(mutex_);
  add_group(group);
}

void CollectiveLog::forget(const void* key) {
  const std::scoped_lock lock(mutex_);
  const auto group = groups_.extract(key);
  if (!group) return;
  std::erase_if(channels_, [&](const auto& channel) {
    return std::get<0>(channel.first) == group.mapped().id;
  });
}

const CollectiveLog::Group& CollectiveLog::add_group(const tw_group& group) {
  constexpr std::size_t kMostText = format::kMaxTextBytes / 2;
  const std::uint32_t id = ++last_group_;
  const auto is_asynchronous = [&](bool device) {
    const std::string_view backends(group.backends.bytes, group.backends.size);
    return !format::queues_on_host(format::backend_for(backends, device), device);
  };
  channels_[{id, CollectiveKind::kOther, 0, 0}].next_sequence = group.first_sequence;
  std::string text(std::string_view(group.name.bytes, std::min(group.name.size, kMostText)));
  text += '\0';
  text += std::string_view(group.backends.bytes, std::min(group.backends.size, kMostText));
  write_definition(format::Group{id, group.generation}, text);

  const std::vector<format::RankRun> runs = runs_of({group.ranks, group.size});
  for (std::size_t at = 0; at < runs.size(); at += format::kMostRunsInRecord) {
    const std::size_t count = std::min(format::kMostRunsInRecord, runs.size() - at);
    write_definition(format::Members{id},
                     {reinterpret_cast<const char*>(&runs[at]), count * sizeof(format::RankRun)});
  }
  return groups_[group.key] = {id, {is_asynchronous(false), is_asynchronous(true)}};
}

template <typename Payload>
void CollectiveLog::write_definition(const Payload& payload, std::string_view tail) {
  const std::size_t units = units_for<Payload>(tail.size());
  if (definitions_.room() < units) chunks_.renew(definitions_, format::Stream::kDefinitions, units);
  if (definitions_.room() < units) return losses_.of("names_dropped").add();
  definitions_.cursor = format::write_typed(definitions_.cursor, payload, tail);
}

std::uint64_t CollectiveLog::issue(tw_collective& call, std::uint32_t tid) {
  // Unique in the process, so that a call from one recording ends nothing in the next.
  static std::atomic<std::uint64_t> last_id = 0;
  const std::scoped_lock lock(mutex_);
  const bool has_room = make_room(units_for<format::Collective>());
  const auto known = groups_.find(call.group);
  const Group& group = known == groups_.end() ? add_group({.key = call.group}) : known->second;
  call.is_asynchronous = group.is_asynchronous[call.has_device_tensors ? 1 : 0];
  format::Collective record{
      .time = read_ticks(),
      .id = ++last_id,
      .input_bytes = call.input_bytes,
      .output_bytes = call.output_bytes,
      .group = group.id,
      .peer = call.peer,
      .tag = call.is_asynchronous && call.has_device_tensors ? 0 : call.tag,  // NCCL ignores it.
      .tid = tid,
      .kind = static_cast<CollectiveKind>(call.kind),
      .has_device_tensors = static_cast<std::uint8_t>(call.has_device_tensors)};
  record.sequence = next_sequence(record);
  format::TrafficTotals* const totals = history_.count_collective(record);
  if (!has_room) return 0;
  calls_lease_.cursor = format::write_typed(calls_lease_.cursor, record);
  ++calls_lease_.events;
  calls_.emplace_hint(calls_.end(), std::uint64_t{record.id},
                      Call{.record = record, .totals = totals});
  return record.id;
}

std::int64_t CollectiveLog::next_sequence(const format::Collective& record) {
  const ChannelKey key = channel_of(record);
  if (channels_.size() >= kMostChannels && !channels_.contains(key)) return format::kNotKnown;
  Channel& channel = channels_[key];
  channel.last_call = record.id;
  return channel.next_sequence++;
}

void CollectiveLog::note(std::uint64_t id, CollectiveEvent event) {
  const Ticks now = read_ticks();
  const std::scoped_lock lock(mutex_);
  if (!make_room(units_for<CollectiveProgress>())) return;
  const auto found = calls_.find(id);
  if (found != calls_.end() && !follow(found->second, event, now)) return;
  calls_lease_.cursor =
      format::write_typed(calls_lease_.cursor, CollectiveProgress{now, id, event});
}

bool CollectiveLog::follow(Call& call, CollectiveEvent& event, Ticks now) {
  if (event == CollectiveEvent::kReturned) {
    call.returned = now;
  } else if (event == CollectiveEvent::kPending || event == CollectiveEvent::kAbandoned) {
    call.queued = event == CollectiveEvent::kPending ? now : 0;
  } else if (event == CollectiveEvent::kCompleted) {
    call.completed = now;
  } else if (event == CollectiveEvent::kStarted) {
    if (call.running++ != 0) return false;
    if (call.started == 0) call.started = now;
    call.ended = 0;
    note_start(call);
  } else {
    call.failed = call.failed || event == CollectiveEvent::kFailed;
    const bool was_running = call.running != 0;
    if (was_running && --call.running != 0) return false;
    note_end(call, now, was_running);
    if (call.failed) event = CollectiveEvent::kFailed;
  }
  return true;
}

void CollectiveLog::note_start(const Call& call) {
  if (running_calls_++ == 0 && call.record.time > running_until_) running_from_ = call.record.time;
  running_until_ = ~Ticks{0};
  running_group_ = call.record.group;
}

void CollectiveLog::note_end(Call& call, Ticks now, bool was_running) {
  call.ended = now;
  if (!was_running) return;
  running_group_ = call.record.group;
  if (--running_calls_ == 0) running_until_ = now;
  if (format::TrafficTotals* const totals = std::exchange(call.totals, nullptr))
    history_.time_collective(*totals, now - std::min(now, call.started));
}

Ticks CollectiveLog::note_gap(std::uint32_t tid, Ticks start, Ticks end, bool is_in_wait) {
  const std::scoped_lock lock(mutex_);
  const Ticks until = running_until_;
  const format::Blocked blocked{std::max(start, running_from_), std::min(end, until), tid};
  if (blocked.end <= blocked.start) return 0;
  const Ticks time = blocked.end - blocked.start;
  // The thread must resume within this fraction of its blocked time after the collectives end.
  constexpr Ticks kWakeUpDivisor = 4;
  // Gloo wakes its caller before it reports the end, so a long gap may end just before that.
  const bool went_on_at_end =
      running_calls_ == 0 ? end - blocked.end < time / kWakeUpDivisor : time >= kLongWait;
  if (!is_in_wait && !went_on_at_end) return 0;
  history_.add_blocked(tid, running_group_, time);
  if (time >= kLongWait && make_room(units_for<format::Blocked>()))
    calls_lease_.cursor = format::write_typed(calls_lease_.cursor, blocked);
  return time;
}

bool CollectiveLog::make_room(std::size_t units) {
  if (calls_lease_.room() >= units) return true;
  drop_finished_calls();
  drop_excess_calls();
  chunks_.renew(calls_lease_, format::Stream::kCollectives, units);
  if (calls_lease_.chunk == nullptr) {
    losses_.of("no_space").add();
    return false;
  }
  for (const auto& [id, call] : calls_) repeat(call);
  return true;
}

void CollectiveLog::drop_finished_calls() {
  // A host may be far ahead of its device. The oldest pending calls show how far the device is.
  std::size_t pending = 0;
  for (auto at = calls_.begin(); at != calls_.end();) {
    const Call& call = at->second;
    const auto channel = channels_.find(channel_of(call.record));
    const bool is_last = channel != channels_.end() && channel->second.last_call == at->first;
    const bool is_wanted =
        call.is_pending() ? ++pending <= kMostPendingRepeated : call.is_unfinished();
    at = is_last || is_wanted ? std::next(at) : calls_.erase(at);
  }
}

/// Drops the oldest calls: first finished sends and receives, then other finished calls, then any.
void CollectiveLog::drop_excess_calls() {
  for (int round = 0; round < 3; ++round) {
    for (auto at = calls_.begin();
         at != calls_.end() && calls_.size() > format::kMostRepeatedCalls;) {
      const Call& call = at->second;
      const int priority = call.is_unfinished() ? 2 : (is_point_to_point(call.record.kind) ? 0 : 1);
      // A dropped call's end will not be recognised, so it stops counting as running now.
      if (priority <= round && call.running != 0 && --running_calls_ == 0)
        running_until_ = read_ticks();
      at = priority <= round ? calls_.erase(at) : std::next(at);
    }
  }
}

void CollectiveLog::repeat(const Call& call) {
  format::Unit*& cursor = calls_lease_.cursor;
  cursor = format::write_typed(cursor, call.record);
  const CollectiveEvent ending = call.failed ? CollectiveEvent::kFailed : CollectiveEvent::kEnded;
  for (const auto& [time, event] :
       {std::pair(call.returned, CollectiveEvent::kReturned),
        std::pair(call.queued, CollectiveEvent::kPending),
        std::pair(call.completed, CollectiveEvent::kCompleted),
        std::pair(call.started, CollectiveEvent::kStarted), std::pair(call.ended, ending)}) {
    if (time != 0)
      cursor = format::write_typed(cursor, CollectiveProgress{time, call.record.id, event});
  }
}

}  // namespace tracewick::recorder
