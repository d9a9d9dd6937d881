#include "guard/watchdog.hpp"

#include <algorithm>

#include "guard/wording.hpp"

namespace tracewick::guard {
namespace {

using namespace std::chrono_literals;

/// How long a time-out waits for a last read of the store, and for the missing ranks' statuses.
constexpr Nanos kPatience = 500ms;
/// Torch's watchdog reports the end of an NCCL collective once a second.
constexpr Nanos kNcclLateness = 1200ms;

Nanos interval_of(Queue& queue) {
  return store_interval(std::clamp<Millis>(queue.timeout(), 0ms, 24h));  // Any more may overflow.
}

}  // namespace

std::shared_ptr<Board> Watchdog::connect(std::unique_ptr<Store> store, int rank) {
  disconnect();
  const std::scoped_lock lock(mutex_);
  rank_ = rank;
  published_status_.reset();
  last_status_ = Time::min();
  return board_ = std::make_shared<Board>(std::move(store), rank);
}

void Watchdog::disconnect() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Board> board = std::move(board_);
  lock.unlock();
  if (board) board->close();
}

bool Watchdog::join(Membership membership, Limits limits) {
  const std::scoped_lock lock(mutex_);
  if (!board_) return false;
  groups_.push_back(std::make_shared<Group>(Group{std::move(membership), limits, board_}));
  groups_.back()->published = compile_time(host_.now());
  return true;
}

void Watchdog::say(const std::string& line) {
  host_.say("[rank " + std::to_string(rank_) + "] " + line);
}

void Watchdog::say_once(const std::string& line) {
  const std::scoped_lock lock(mutex_);
  say_once_locked(line);
}

void Watchdog::say_once_locked(const std::string& line) {
  if (said_.insert(line).second) say(line);
}

void Watchdog::mark(const std::string& line) {
  say(line);
  host_.end_span(host_.begin_span(line));
}

std::string Watchdog::name(const Group& group, const Wait& wait) {
  // Numbered from 0, as in `status` and the report.
  return std::string(wait.collective.name) + " #" + std::to_string(wait.collective.number - 1) +
         " of " + group.label;
}

Nanos Watchdog::compile_time(Time now) const {
  return compiled_before_ + (compiling_.empty() ? Nanos() : now - compiling_since_);
}

void Watchdog::set_compiling(const std::string& what) {
  const std::scoped_lock lock(mutex_);
  const Time now = host_.now();
  compiled_before_ = compile_time(now);
  compiling_since_ = now;
  compiling_ = what;
  if (!what.empty()) last_compiled_ = what;
}

void Watchdog::note_saving(std::chrono::duration<double, std::nano> saving,
                           const std::string& what) {
  const std::scoped_lock lock(mutex_);
  Nanos longest{};
  for (const auto& group : groups_) {
    if (group->board != board_) continue;
    const std::optional<Nanos> extension = group->limits.extension(saving);
    if (!extension) {
      return say("no time-out extended: the cache claims an impossible saving on " + what);
    }
    group->queue->extend(*extension, group->limits.cap());
    longest = std::max(longest, *extension);
  }
  if (longest == Nanos::zero()) return;
  mark("time-out extended by " + seconds(longest) + ": a cache hit saved " +
       seconds(std::chrono::duration_cast<Nanos>(saving)) + " on " + what);
}

void Watchdog::tick() {
  const std::scoped_lock lock(mutex_);
  const Time now = host_.now();
  std::erase_if(groups_, [&](const auto& group) { return !watch(*group, now); });
}

bool Watchdog::watch(Group& group, Time now) {
  const Queue::View seen = group.queue->view();
  group.issued = seen.issued;
  if (group.wait && (!seen.oldest || seen.oldest->number != group.wait->collective.number)) {
    end_extension(group, *group.wait, now, "ended");
    group.wait.reset();
  }
  if (!seen.oldest) return !seen.is_closed;
  if (!group.wait) {
    const Nanos timeout = seen.oldest->timeout;
    group.wait = Wait{.collective = *seen.oldest,
                      .clock = {now, timeout, seen.extension, group.limits.cap()},
                      .since = now,
                      .finished = seen.finished,
                      .next_reading = now + store_interval(timeout)};
    return true;
  }

  Wait& wait = *group.wait;
  follow_progress(group, wait, seen, now);
  const Time judged = group.is_gloo ? now : now - kNcclLateness;
  if (wait.clock.is_overdue(judged)) {
    wait.overdue_since = wait.overdue_since.value_or(now);
    if (wait.absentees || now - *wait.overdue_since >= kPatience) expire(group, wait, seen, now);
    return true;
  }
  wait.overdue_since.reset();
  wait.absentees.reset();
  if (!wait.span && wait.clock.waited(judged) >= wait.clock.timeout()) {
    const std::string line = "time-out extended: " + reason_to_wait(wait.clock, wait.source) +
                             "; " + name(group, wait) + " waits beyond " +
                             seconds(wait.clock.timeout());
    say(line);
    wait.span = host_.begin_span(line);
    wait.extended_at = now;
  }
  return true;
}

void Watchdog::follow_progress(Group& group, Wait& wait, const Queue::View& seen, Time now) {
  bool moved = std::exchange(wait.finished, seen.finished) != seen.finished;
  if (group.is_gloo) {
    const std::optional<Nanos> activity = host_.activity(*group.queue);
    moved |= !activity || activity != wait.activity || seen.is_behind_callbacks;
    wait.activity = activity;
    if (!activity && now - wait.since >= wait.clock.timeout()) {
      say_once_locked("the guard cannot see Gloo's progress, so a hang fails only at the cap");
    }
  }
  if (!moved) return;
  end_extension(group, wait, now, "went on");
  wait.clock.restart(now);
}

void Watchdog::end_extension(const Group& group, Wait& wait, Time now, const char* outcome) {
  if (!wait.span) return;
  host_.end_span(*wait.span);
  wait.span.reset();
  if (outcome == nullptr) return;
  say(name(group, wait) + " " + outcome + " " + seconds(now - wait.extended_at) +
      " past its time-out");
}

void Watchdog::expire(Group& group, Wait& wait, const Queue::View& seen, Time now) {
  const std::string reason =
      name(group, wait) + " " + timed_out(wait.clock, now) + " " +
      wait.absentees.value_or("The store did not say in time which ranks are missing.");
  const auto announce = [&] {
    end_extension(group, wait, now, nullptr);
    mark(reason);
  };
  if (group.queue->expire(seen, reason, announce)) group.gave_up = name(group, wait);
}

void Watchdog::exchange(Board& board) {
  std::unique_lock lock(mutex_);
  const std::optional<Status> status = due_status(board);
  const std::vector<std::shared_ptr<Group>> groups = groups_;
  lock.unlock();
  if (status) board.publish(*status);
  bool is_needed = false;
  for (const auto& group : groups) {
    if (group->board.get() != &board) continue;
    if (const std::optional<Progress> more = due_progress(*group)) {
      board.publish(group->key, *more);
      is_needed = true;
    }
    is_needed |= consult(*group);
  }
  if (is_needed && board.is_lost() && !board.is_closed()) {
    say_once("the guard has lost the store, so collectives no longer wait for ranks that compile");
  }
}

std::optional<Status> Watchdog::due_status(const Board& board) {
  const Time now = host_.now();
  if (&board != board_.get()) return std::nullopt;
  Status status{.doing = compiling_.empty() ? "" : "compiling " + compiling_};
  Nanos interval = store_interval(Nanos::max());
  for (const auto& group : groups_) {
    if (group->board != board_) continue;
    interval = std::min(interval, interval_of(*group->queue));
    status.issued[group->key] = group->issued;
    if (!status.doing.empty()) continue;
    if (!group->gave_up.empty()) {
      status.doing = "gave up on " + group->gave_up;
    } else if (group->wait && group->wait->is_slow) {
      status.doing = "waiting in " + name(*group, *group->wait);
    }
  }
  // Otherwise each collective would cause a write.
  if (status.doing.empty()) status.issued.clear();
  if (status == published_status_ || now < last_status_ + interval) return std::nullopt;
  last_status_ = now;
  return published_status_ = std::move(status);
}

std::optional<Progress> Watchdog::due_progress(Group& group) {
  const std::scoped_lock lock(mutex_);
  const Time now = host_.now();
  if (now < group.last_publication + interval_of(*group.queue)) return std::nullopt;
  Progress more = std::exchange(group.to_relay, {});
  more.compiled[0] = std::chrono::floor<Millis>(compile_time(now) - group.published);
  if (more.compiled == Progress().compiled) return std::nullopt;
  if (more.compiled[0] > 0ms) {
    more.source = "rank " + std::to_string(rank_) + " has been compiling " + last_compiled_;
  }
  group.published += more.compiled[0];
  group.last_publication = now;
  return more;
}

bool Watchdog::consult(Group& group) {
  std::unique_lock lock(mutex_);
  if (!group.wait) return false;
  const Collective collective = group.wait->collective;
  const bool is_last_chance = group.wait->overdue_since && !group.wait->absentees;
  if (!is_last_chance && host_.now() < group.wait->next_reading) return false;
  group.wait->is_slow = true;
  group.wait->next_reading = host_.now() + store_interval(collective.timeout);
  // The wait may end while the store is asked.
  const auto same_wait = [&] {
    return group.wait && group.wait->collective.number == collective.number ? &*group.wait
                                                                            : nullptr;
  };

  lock.unlock();
  const std::optional<Progress> reading = group.board->read(group.key);
  lock.lock();
  Wait* wait = same_wait();
  if (wait == nullptr) return true;
  if (reading) take_reading(group, *wait, *reading, host_.now());
  if (!is_last_chance || !wait->clock.is_overdue(host_.now())) return true;
  const bool hears_compiling = wait->clock.hears_compiling(host_.now());

  lock.unlock();
  std::string text = "The store is gone, so the missing ranks are unknown.";
  if (const auto roll = group.board->call_roll(group.key, collective.number, group.ranks)) {
    text =
        absentees(*roll, group.ranks, group.board->rank(), group.key, collective, hears_compiling);
  } else if (!group.board->is_lost() && !group.board->is_closed()) {
    text = "The first ranks to time out name the missing ones.";
  }
  lock.lock();
  wait = same_wait();
  if (wait != nullptr && wait->overdue_since) wait->absentees = std::move(text);
  return true;
}

void Watchdog::take_reading(Group& group, Wait& wait, const Progress& reading, Time now) {
  const Progress before = std::exchange(wait.reading, reading).value_or(reading);
  Millis compiled{};
  std::size_t nearest = kHops;
  for (std::size_t hop = 0; hop < kHops; ++hop) {
    const Millis more = reading.compiled[hop] - before.compiled[hop];
    if (more > 0ms) nearest = std::min(nearest, hop);
    compiled = std::max(compiled, more);  // Each hop reports the same compilation.
  }
  compiled = std::min(compiled, std::chrono::floor<Millis>(kLongestCompilation));
  const Nanos counted = wait.clock.pause(now, compiled);
  if (nearest == kHops) return;
  wait.source = reading.source + (nearest == 0 ? "" : ", which holds up a member of this group");
  if (nearest + 1 == kHops) return;
  for (const auto& other : groups_) {
    if (other.get() == &group || other->board != group.board) continue;
    other->to_relay.compiled[nearest + 1] += std::chrono::ceil<Millis>(counted);
    other->to_relay.source = reading.source;
  }
}

}  // namespace tracewick::guard
