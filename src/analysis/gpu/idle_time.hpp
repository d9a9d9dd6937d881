#pragma once

#include <array>
#include <map>
#include <string>
#include <tuple>

#include "analysis/gpu/host_code.hpp"
#include "analysis/input.hpp"
#include "analysis/table_types.hpp"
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

inline constexpr std::string_view kIdlePrefix = "idle_";
using IdleTime = trace::TimesBy<kIdleCauses, kIdlePrefix>;

/// The idle time that is due to one cause, or to one piece of host code.
struct IdleShare {
  Nanos total = 0;
  std::int64_t gaps = 0;
  Nanos longest = 0;
  Nanos longest_start = 0;

  TRACEWICK_FIELDS(total, gaps, longest, longest_start)

  void add_gap(Nanos start, Nanos length) { *this += {length, 1, length, start}; }
  IdleShare& operator+=(const IdleShare& other);
};

/// Tells one `IdleShare` of a device from another.
struct IdleKey {
  IdleCause cause{};
  bool is_steady = false;
  Site site;

  friend auto operator<=>(const IdleKey&, const IdleKey&) = default;
};

/// The idle time of one device. Do not move this object until `questions` are answered.
class DeviceIdle {
 public:
  DeviceIdle(const Timeline& timeline, const Device& device, HostQuestions& questions);

  [[nodiscard]] const ByStep<IdleTime>& causes() const { return causes_; }
  /// Complete once the questions are answered.
  [[nodiscard]] std::map<IdleKey, IdleShare> shares() const;

 private:
  /// A site can run many times in one gap.
  struct LateSite {
    IdleShare earlier;
    Nanos gap_start = 0;
    Nanos in_gap = 0;
  };
  /// The wait that last drained the queue, and how much idle time can still be charged to it.
  struct LostLead {
    const WaitCall* wait = nullptr;
    Nanos left = 0;
    Nanos spent = 0;
  };

  void explain(Interval gap, const Work& next);
  void explain_lateness(Interval late, ThreadIndex thread);
  void count(IdleCause cause, Interval time);
  void ask(HostQuestions& questions);

  const Timeline& timeline_;
  Interval span_;
  ByStep<IdleTime> causes_;
  std::map<IdleKey, IdleShare> shares_;  ///< Excludes those in `late_sites_`.
  LostLead lead_;
  HostQuestions::Times late_times_;
  std::map<std::pair<ThreadIndex, Nanos>, IdleShare> by_wait_;
  std::map<IdleKey, LateSite> late_sites_;
};

/// Idle time by cause and host code, summed over devices.
struct IdleSites {
  struct Entry {
    IdleShare share;
    Owner owner;  ///< Of the longest gap.
    TRACEWICK_FIELDS(share, owner)

    void merge(const Entry& other) {
      if (other.share.longest > share.longest) owner = other.owner;
      share += other.share;
    }
  };

  /// By cause, whether it is steady, activity, name and caller.
  std::map<std::tuple<IdleCause, bool, HostActivity, trace::Name, trace::Name>, Entry> shares;
  TRACEWICK_FIELDS(shares)

  void add(const Input& input);
  void finish(Tables& tables) const;
};

}  // namespace tracewick::analysis::gpu
