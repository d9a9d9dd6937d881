#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "guard/board.hpp"
#include "guard/limits.hpp"
#include "guard/queue.hpp"
#include "guard/stall_clock.hpp"

namespace tracewick::guard {

/// Everything outside the watchdog's decisions, so that tests can simulate it.
class Host {
 public:
  virtual ~Host() = default;
  virtual Time now() = 0;
  virtual void say(const std::string& line) = 0;
  virtual std::uint32_t begin_span(const std::string& name) = 0;
  virtual void end_span(std::uint32_t span) = 0;
  /// Changes whenever a Gloo collective of this queue makes progress. Nothing if that is unknown.
  virtual std::optional<Nanos> activity(const Queue& queue) = 0;
};

/// One back end of a process group.
struct Membership {
  std::string key;    ///< The same on every member.
  std::string label;  ///< Shown in messages.
  std::vector<int> ranks;
  bool is_gloo = true;
  std::shared_ptr<Queue> queue;
};

/// One process's guard. It has no threads of its own. Two separate threads call `tick` and
/// `exchange` every few hundredths of a second, so a store that hangs cannot delay a time-out.
class Watchdog {
 public:
  explicit Watchdog(Host& host) : host_(host) {}

  /// Groups that join from now on use this store.
  std::shared_ptr<Board> connect(std::unique_ptr<Store> store, int rank);
  void disconnect();
  /// False outside a job.
  bool join(Membership membership, Limits limits);

  /// `what` is empty when no thread compiles any longer.
  void set_compiling(const std::string& what);
  void note_saving(std::chrono::duration<double, std::nano> saving, const std::string& what);
  void say_once(const std::string& line);

  /// Ends the collectives that have really timed out.
  void tick();
  /// Does the writes to the store and the reads from it that are due.
  void exchange(Board& board);

 private:
  struct Wait {
    Collective collective;
    StallClock clock;
    Time since;
    std::uint64_t finished = 0;
    std::optional<Nanos> activity;
    std::optional<Progress> reading;
    Time next_reading;
    bool is_slow = false;
    std::string source;
    std::optional<std::uint32_t> span;  ///< While it is past its time-out.
    Time extended_at;
    std::optional<Time> overdue_since;
    std::optional<std::string> absentees;
  };

  struct Group : Membership {
    Limits limits;
    std::shared_ptr<Board> board;
    std::optional<Wait> wait;
    std::uint64_t issued = 0;
    std::string gave_up;
    Nanos published{};  ///< How much of our own compile time has been published.
    Progress to_relay;
    Time last_publication = Time::min();
  };

  void say(const std::string& line);
  void say_once_locked(const std::string& line);
  void mark(const std::string& line);
  [[nodiscard]] Nanos compile_time(Time now) const;
  [[nodiscard]] static std::string name(const Group& group, const Wait& wait);

  /// False once the group is gone.
  bool watch(Group& group, Time now);
  void follow_progress(Group& group, Wait& wait, const Queue::View& seen, Time now);
  void end_extension(const Group& group, Wait& wait, Time now, const char* outcome);
  void expire(Group& group, Wait& wait, const Queue::View& seen, Time now);

  std::optional<Status> due_status(const Board& board);
  std::optional<Progress> due_progress(Group& group);
  /// Reads the group's progress if its collective is slow, and says whether it did.
  bool consult(Group& group);
  void take_reading(Group& group, Wait& wait, const Progress& reading, Time now);

  Host& host_;
  std::mutex mutex_;
  std::shared_ptr<Board> board_;
  int rank_ = 0;
  std::vector<std::shared_ptr<Group>> groups_;
  std::set<std::string> said_;

  std::string compiling_;
  std::string last_compiled_;
  Time compiling_since_;
  Nanos compiled_before_{};

  std::optional<Status> published_status_;
  Time last_status_ = Time::min();
};

}  // namespace tracewick::guard
