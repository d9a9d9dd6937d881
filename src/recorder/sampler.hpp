#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "recorder/estimate_table.hpp"
#include "recorder/sampling.hpp"
#include "recorder/site_table.hpp"

namespace tracewick::recorder {

class Recording;

/// See `tw_set_interpreter`.
inline std::atomic<const tw_interpreter*> sampled_interpreter = nullptr;

/// A background thread that samples the loop's thread: which line it runs, or why it does not run.
/// It sends no signal and never takes the GIL.
class Sampler {
 public:
  explicit Sampler(Recording& recording);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler() { suspend(); }

  /// Does nothing if it runs, is suspended, or cannot be started.
  void start();
  /// Starts the sampler once the process is too old to be a fork on its way to an exec.
  void start_if_settled();
  void suspend();
  void resume();

  void end_step(const StepCounter::Ended& step, std::uint32_t tid, bool is_steady);
  /// Discards the samples and follows the thread `tid`. Only for a process without steps.
  void follow_thread(std::uint32_t tid);
  void note_settings(std::uint32_t torch_threads, std::uint32_t debug_modes);

 private:
  void run() noexcept;
  /// Returns by how much it overslept, or nothing if it is to stop.
  std::optional<std::chrono::nanoseconds> sleep(std::chrono::nanoseconds least_period);
  bool has_table();

  Recording& recording_;
  const std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
  SiteTable table_;
  EstimateTable estimates_;
  format::StacksInChunk* stacks_ = nullptr;
  std::atomic<std::uint32_t> loop_tid_;
  std::atomic<std::uint32_t> torch_threads_ = 0;
  std::atomic<std::uint32_t> debug_modes_ = 0;
  std::atomic<std::uint64_t> samples_ = 0;  // Since the first step, once there is one.
  std::atomic<std::uint64_t> steps_ = 0;
  std::atomic<bool> was_started_ = false;
  std::atomic<int> tid_ = 0;

  std::mutex control_mutex_;  // Guards `thread_` and `suspensions_`.
  std::thread thread_;
  int suspensions_ = 0;

  std::mutex sleep_mutex_;
  std::condition_variable wake_;
  bool is_stopping_ = false;
};

}  // namespace tracewick::recorder
