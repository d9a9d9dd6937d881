#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "format/records.hpp"
#include "recorder/cost_meter.hpp"
#include "recorder/detail_credit.hpp"
#include "trace/stack_summary.hpp"

namespace tracewick::recorder {

/// The part of a budget that the sampler may spend.
inline constexpr double kSamplersPart = 0.2;

/// What one thread has cost since its last report. Times are in nanoseconds.
struct Spending {
  std::span<const format::NameId> begun;
  /// The cost that `--extras` added to the calls of each name.
  std::span<const std::pair<format::NameId, double>> on_extras;
  /// The CPU time in which the thread ran Python under a hook that slows all bytecode.
  double hooked_time = 0;
  double on_detail = 0;  ///< Any other cost that ends when the detail is switched off.
  std::chrono::nanoseconds since{0};
};

/// Decides which functions to mute and when to record the detail, so that recording costs no more
/// than a share of the time. The detail is the operators and the GPU's activity, and without
/// `may_mute` the calls too. It reads no clock and takes no lock.
class Budget {
 public:
  using Time = std::chrono::nanoseconds;

  Budget(double share, bool may_mute, Time now);

  /// Ids come in order, from 1.
  void define(format::Category category, trace::Role role = trace::Role::kNone) {
    names_.push_back({.category = category, .role = role});
  }

  /// Returns the names to mute. Prices are in nanoseconds.
  std::vector<format::NameId> spend(const Spending& spent, Time now, Prices prices);
  /// Charges for calls of a GPU's API, which are reported some time after they were made.
  void spend_on_devices(std::size_t calls, Prices prices);
  /// A message is a print, a log record or an exception. Messages have their own part of the
  /// budget.
  [[nodiscard]] bool may_add_message(Time now);
  void spend_on_message(double cost);

  DetailCredit& detail() { return detail_; }

 private:
  struct Name {
    double cost = 0;  ///< In the current window.
    format::Category category = format::Category::kText;
    trace::Role role = trace::Role::kNone;
    bool muted = false;
  };

  void add_to_window(format::NameId id, double cost);
  std::vector<format::NameId> choose_mutings(double allowed);

  double share_;
  bool may_mute_;
  Time start_;
  std::vector<Name> names_{1};

  Time window_start_;
  std::vector<format::NameId> in_window_;
  double window_cost_ = 0;
  double on_first_modules_ = 0;

  DetailCredit detail_;
  bool has_detail_ = false;

  Time messages_paid_to_{0};
  double message_credit_ = 0;
};

}  // namespace tracewick::recorder
