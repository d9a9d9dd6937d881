#pragma once

#include <array>
#include <map>
#include <string>
#include <tuple>

#include "analysis/gpu/host_code.hpp"
#include "analysis/table.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis::gpu {

/// Why a device did nothing. Every idle nanosecond has exactly one cause.
enum class IdleCause : std::uint8_t {
  kHost,     ///< The next work had not been launched yet.
  kSync,     ///< Likewise, but the host had lost its lead by waiting for the device.
  kLaunch,   ///< The next work was on its way.
  kQueued,   ///< The next work was in the queue already.
  kUnknown,  ///< The trace lacks the next work's launch, or what held it up.
};
inline constexpr auto kIdleCauses =
    std::to_array<std::string_view>({"host", "sync", "launch", "queued", "unknown"});

using IdleTime = std::array<Nanos, kIdleCauses.size()>;

/// The part that one cause, or one piece of host code, has in the idle time.
struct IdleShare {
  Nanos total = 0;
  std::int64_t gaps = 0;
  Nanos longest = 0;
  Nanos longest_start = 0;

  void add_gap(Nanos start, Nanos length) { *this += {length, 1, length, start}; }
  IdleShare& operator+=(const IdleShare& other);
};

/// The idle time of one device. It must stay in place until `questions` are answered.
class DeviceIdle {
 public:
  DeviceIdle(const Timeline& timeline, const Device& device, HostQuestions& questions);

  [[nodiscard]] const ByStep<IdleTime>& causes() const { return causes_; }
  /// Complete once the questions are answered.
  [[nodiscard]] std::map<std::pair<IdleCause, Site>, IdleShare> shares() const;

 private:
  /// A site can run many times in one gap.
  struct LateSite {
    IdleShare earlier;
    Nanos gap_start = 0;
    Nanos in_gap = 0;
  };
  /// The wait that last drained the queue, and how much of the lost lead is not yet spent.
  struct LostLead {
    const WaitCall* wait = nullptr;
    Nanos left = 0;
    Nanos spent = 0;
  };

  void explain(Interval gap, const Work& next);
  void explain_lateness(Interval late, Lane lane);
  void count(IdleCause cause, Interval time);
  void ask(HostQuestions& questions);

  const Timeline& timeline_;
  Interval span_;
  ByStep<IdleTime> causes_;
  std::array<IdleShare, kIdleCauses.size()> by_cause_;
  LostLead lead_;
  HostQuestions::Times late_times_;
  std::map<std::pair<Lane, Nanos>, IdleShare> by_wait_;
  std::map<Site, LateSite> late_sites_;
  std::map<Site, IdleShare> sync_sites_;
};

/// Idle time by cause and host code, summed over devices.
class IdleSites {
 public:
  void add(const trace::Names& names, const trace::Process& process, const DeviceIdle& idle);
  void merge(const IdleSites& other);

  /// `gpu_idle`.
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 1;

  struct Entry {
    IdleShare share;
    std::int64_t pid = 0;  ///< Both of the process with the longest gap.
    std::optional<std::int64_t> rank;

    void add(const Entry& other);
  };
  std::map<std::tuple<IdleCause, HostActivity, std::string, std::string>, Entry> shares_;
};

}  // namespace tracewick::analysis::gpu
