#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "format/file.hpp"

namespace tracewick::recorder {

/// What recording one slice costs the job.
struct Prices {
  double call = 0;
  double operation = 0;
};

/// Says when to calibrate one kind of slice, and keeps the mean result. A calibration is one timed
/// run of empty calls. Each is weighted by the number of slices since the previous one.
class Calibrations {
 public:
  /// `slices` is the total number of slices so far.
  bool is_due(std::uint64_t slices);
  void add(std::uint64_t slices, double ticks, double callback_ticks);

  [[nodiscard]] bool any() const { return weight_ > 0; }
  [[nodiscard]] double ticks() const { return ticks_ / weight_; }
  [[nodiscard]] double callback_ticks() const { return callback_ticks_ / weight_; }

 private:
  static constexpr std::size_t kLatest = 4;
  /// Returns the median, since an interruption can make a calibration seem dearer or cheaper.
  static double usual(std::array<double, kLatest> values);

  std::array<double, kLatest> latest_ticks_{};
  std::array<double, kLatest> latest_callback_ticks_{};
  double weight_ = 0;
  double ticks_ = 0;
  double callback_ticks_ = 0;
  std::uint64_t slices_ = 0;
  std::int64_t count_ = 0;
  std::int64_t next_ns_ = 0;
};

/// Keeps the mean prices of a recording's slices while the job runs. docs/performance.md has the
/// method. It takes no other lock than its own.
class CostMeter {
 public:
  /// What one thread did between two chunks.
  struct Work {
    std::uint64_t calls = 0;
    std::uint64_t operators = 0;
    format::Ticks upkeep = 0;  ///< Getting chunks, summing up old ones, and calibrating.
    // These two cover only the operators whose callback was timed.
    std::uint64_t timed_operators = 0;
    format::Ticks callback_time = 0;
  };

  // Set when the source of calls, or of operators, should run a calibration.
  static inline std::atomic<bool> wants_calls = false;
  static inline std::atomic<bool> wants_operators = false;

  /// The prices are kept in the header's facts.
  explicit CostMeter(format::FileHeader& header) : header_(header) {}

  void add(const Work& work);
  void add_calibrated_call(double ticks);
  void add_calibrated_operator(double ticks, double callback_ticks);
  /// Stores the facts in the header, but keeps this meter's own prices.
  void set_facts(const format::ProcessFacts& facts);

  [[nodiscard]] Prices in_ticks() const {
    return {call_ticks_.load(std::memory_order_relaxed),
            operator_ticks_.load(std::memory_order_relaxed)};
  }
  [[nodiscard]] Prices in_nanoseconds() const;
  [[nodiscard]] double in_nanoseconds(format::Ticks time) const;

 private:
  void update();

  mutable std::mutex mutex_;
  format::FileHeader& header_;
  Work all_;
  Calibrations calls_;
  Calibrations operators_;
  double nanos_per_tick_ = 0;
  std::atomic<double> call_ticks_ = 0;
  std::atomic<double> operator_ticks_ = 0;
};

}  // namespace tracewick::recorder
