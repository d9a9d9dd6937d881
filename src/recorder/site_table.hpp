#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>

#include "format/samples.hpp"
#include "recorder/step_counter.hpp"

namespace tracewick::recorder {

/// Sums up samples in fixed space. Once there are steps, a step's samples wait for its end, which
/// tells whether it was steady and whether it was slow. It takes no other lock than its own.
class SiteTable {
 public:
  /// The table stores nothing until it is given this chunk.
  void begin(format::Chunk& chunk);
  [[nodiscard]] bool has_begun() const { return figures_.load() != nullptr; }
  /// For the fields that are not sums. Call `begin` first.
  [[nodiscard]] format::SampleFigures& figures() const { return *figures_.load(); }

  void add(const format::SiteKey& key, std::uint32_t other_tid, std::int64_t time_ns);
  void add(const format::ThreadClocks& clocks);
  void end_step(const StepCounter::Ended& step, bool is_steady);
  void start_anew();

 private:
  void clear_sums();
  format::SampledSite& site_for(format::SiteKey key);
  void store_pending(const StepCounter::Ended* slow_step);

  std::atomic<format::SampleFigures*> figures_ = nullptr;
  std::mutex mutex_;
  bool has_steps_ = false;
  std::map<format::SiteKey, format::SampledSite*> stored_;
  std::map<format::SiteKey, format::SampledSite> pending_;
  format::ThreadClocks pending_clocks_{};
};

}  // namespace tracewick::recorder
