#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/file.hpp"
#include "recorder/history.hpp"

namespace tracewick::recorder {

/// Returns the kernel's count of OOM kills plus one, or 0 if it is unknown.
std::uint64_t count_oom_kills();

/// Reads how much memory the kernel leaves the job, and how much its workers take.
class MemoryMeter {
 public:
  MemoryMeter(History& history, format::FileHeader& header) : history_(history), header_(header) {}

  /// For the sampler's thread. `loop_tid` is 0 for a process without steps.
  void sample_if_due(std::uint32_t loop_tid, std::size_t bytes_of_trace);
  /// Whether there was an OOM kill, of any process, in the last seconds. Any thread may call this.
  bool has_just_seen_oom_kill();

 private:
  using Clock = std::chrono::steady_clock;

  struct Faults {
    std::int64_t kernel_ns;
    std::int64_t bytes;
  };

  void note_oom_kills();
  void find_limit();
  void note_shared_memory(std::int64_t of_trace);
  void note_page_faults();
  [[nodiscard]] std::int64_t free_bytes() const;
  std::optional<std::int64_t> bytes_with_workers(std::uint32_t loop_tid, Clock::time_point now);

  History& history_;
  format::FileHeader& header_;
  std::atomic<Clock::time_point> last_oom_kill_{};
  Clock::time_point next_sample_;
  Clock::time_point next_count_of_pages_;
  std::vector<std::string> counted_family_;
  // The shared bytes that the plain sum overcounted at the last count.
  std::int64_t counted_twice_ = 0;
  std::optional<std::int64_t> first_shared_;
  std::optional<Faults> first_faults_;
  std::int64_t samples_ = 0;
  std::int64_t limit_ = 0;
  std::string limited_cgroup_;
};

}  // namespace tracewick::recorder
