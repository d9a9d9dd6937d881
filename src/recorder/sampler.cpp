#include "recorder/sampler.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <system_error>
#include <utility>

#include "posix/threads.hpp"
#include "recorder/allowance.hpp"
#include "recorder/recording.hpp"
#include "recorder/stack_viewer.hpp"
#include "recorder/thread_meter.hpp"

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;
using SteadyClock = std::chrono::steady_clock;

/// The period starts short, so that a short loop gets enough samples, and then grows.
constexpr std::chrono::nanoseconds kShortestPeriod = 10ms;
constexpr std::chrono::nanoseconds kLongestPeriod = 100ms;
constexpr std::uint64_t kSamplesToSlowDown = 48;
constexpr std::chrono::nanoseconds kAgeOfASettledFork = 50ms;
/// A thread's stack and its arena of malloc, which count against `ulimit -v`.
constexpr std::size_t kAddressSpaceOfAThread = std::size_t{72} << 20U;

constexpr std::uint64_t kSamplesForOtherThreads = 4;
constexpr std::uint64_t kSamplesForLimits = 64;

/// Keeps the sampler's own CPU time within its part of a budget.
class RateLimiter {
 public:
  explicit RateLimiter(double budget) : share_(budget * kSamplersPart) {}

  /// Returns the shortest sampling period that the budget allows. Call it after each sample.
  std::chrono::nanoseconds least_period() {
    constexpr int kSamplesInTheMean = 8;
    constexpr std::chrono::nanoseconds kMostPeriod = 1s;
    if (share_ == 0) return {};
    const std::chrono::nanoseconds used = read_clock(CLOCK_THREAD_CPUTIME_ID);
    cost_ += (used - std::exchange(used_, used) - cost_) / kSamplesInTheMean;
    return std::min(kMostPeriod,
                    std::chrono::duration_cast<std::chrono::nanoseconds>(cost_ / share_));
  }

 private:
  double share_;
  std::chrono::nanoseconds used_ = read_clock(CLOCK_THREAD_CPUTIME_ID);
  std::chrono::nanoseconds cost_{0};
};

}  // namespace

Sampler::Sampler(Recording& recording)
    : recording_(recording), estimates_(recording.chunks()), loop_tid_(getpid()) {}

void Sampler::start() {
  const std::scoped_lock lock(control_mutex_);
  if (thread_.joinable() || suspensions_ != 0 || sampled_interpreter == nullptr) return;
  was_started_ = true;
  if (memory_allowed() < kAddressSpaceOfAThread) return;
  is_stopping_ = false;
  tid_ = 0;
  try {
    thread_ = posix::start_thread("tracewick-look", [this] { run(); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the report says so.
  }
}

void Sampler::start_if_settled() {
  if (!was_started_ && SteadyClock::now() - made_ >= kAgeOfASettledFork) start();
}

void Sampler::suspend() {
  const std::scoped_lock lock(control_mutex_);
  ++suspensions_;
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock sleeping(sleep_mutex_);
    is_stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
  // The kernel goes on counting a thread for a moment after it has been joined.
  constexpr std::chrono::milliseconds kLongestWaitForExit = 100ms;
  const SteadyClock::time_point deadline = SteadyClock::now() + kLongestWaitForExit;
  while (syscall(SYS_tgkill, getpid(), tid_.load(), 0) == 0 && SteadyClock::now() < deadline)
    std::this_thread::yield();
}

void Sampler::resume() {
  {
    const std::scoped_lock lock(control_mutex_);
    suspensions_ = std::max(0, suspensions_ - 1);
  }
  if (was_started_) start();
}

void Sampler::end_step(const StepCounter::Ended& step, std::uint32_t tid, bool is_steady) {
  loop_tid_.store(tid, std::memory_order_relaxed);
  steps_.store(step.number + 1, std::memory_order_relaxed);
  table_.end_step(step, is_steady);
  estimates_.end_step(is_steady && !step.is_first);
  if (!step.is_first) return;
  samples_ = 0;
  wake_.notify_one();
}

void Sampler::follow_thread(std::uint32_t tid) {
  loop_tid_.store(tid, std::memory_order_relaxed);
  table_.start_anew();
  samples_ = 0;
  wake_.notify_one();
}

void Sampler::note_settings(std::uint32_t torch_threads, std::uint32_t debug_modes) {
  torch_threads_ = torch_threads;
  debug_modes_ = debug_modes;
}

std::optional<std::chrono::nanoseconds> Sampler::sleep(std::chrono::nanoseconds least_period) {
  const std::uint64_t taken = samples_++;
  const std::chrono::nanoseconds period = std::max(
      least_period, std::min<std::chrono::nanoseconds>(
                        kLongestPeriod, kShortestPeriod * (1 + (taken / kSamplesToSlowDown))));
  // Sleep for a random 0.5 to 1.5 periods, so that the samples cannot synchronise with a loop.
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const std::uint64_t noise = (read_ticks() * kGoldenRatio) >> 32U;
  const SteadyClock::time_point due =
      SteadyClock::now() + (period / 2) + std::chrono::nanoseconds(noise % period.count());
  std::unique_lock lock(sleep_mutex_);
  wake_.wait_until(lock, due, [this] { return is_stopping_ || samples_ == 0; });
  if (is_stopping_) return std::nullopt;
  return SteadyClock::now() - due;
}

bool Sampler::has_table() {
  if (table_.has_begun()) return true;
  const auto [chunk, number] = recording_.chunks().take_for_history();
  if (chunk == nullptr) return false;
  table_.begin(*chunk);
  recording_.file().header().samples_chunk = number;
  return true;
}

void Sampler::run() noexcept try {
  tid_ = static_cast<int>(syscall(SYS_gettid));
  const bool has_own_descriptors = posix::use_own_descriptors();
  std::optional<ThreadMeter> meter;
  CpuQuota quota(has_own_descriptors);
  UnrecordedCalls unrecorded(recording_, estimates_, stacks_);
  StackViewer viewer(recording_.threads(), table_, unrecorded);
  RateLimiter rate_limiter(recording_.settings().budget);
  bool was_kept_off = false;
  std::uint64_t last_search = 0;
  for (std::uint64_t turn = 0;; ++turn) {
    if (!meter || meter->tid() != loop_tid_) meter.emplace(loop_tid_, has_own_descriptors);
    const std::optional<std::chrono::nanoseconds> lateness = sleep(rate_limiter.least_period());
    const tw_interpreter* const interpreter = sampled_interpreter;
    if (!lateness || interpreter == nullptr || !has_table()) return;
    format::SampleFigures& figures = table_.figures();
    // A process may be moved to a cgroup, or its quota changed, at any time.
    const bool suspects_quota = was_kept_off && quota.millicores() == 0;
    if (turn - last_search >= (suspects_quota ? kSamplesForOtherThreads : kSamplesForLimits) ||
        turn == 0) {
      quota.find();
      last_search = turn;
    }
    const ThreadMeter::Reading reading = meter->read(*interpreter, quota, *lateness);
    const format::ThreadClocks& clocks = reading.clocks;
    was_kept_off = 2 * (clocks.stopped_ns + clocks.runnable_ns) > clocks.wall_ns;
    figures.hidden |= reading.hidden;
    figures.torch_threads = torch_threads_;
    figures.debug_modes = debug_modes_;
    // A thread in unrecorded calls makes no events, so the sampler writes its clock samples, which
    // show that it is alive, and polls for commands.
    if (viewer.sample_loop(*interpreter, meter->tid(), reading, steps_,
                           recording_.governor().left_out()))
      recording_.sample_clocks_if_due(read_ticks());
    if (turn % kSamplesForOtherThreads == 0) {
      viewer.sample_other_threads(*interpreter, meter->tid());
      figures.cores = std::max(meter->cores(), 1U);
      figures.quota_millicores = quota.millicores();
      if (steps_ != 0) recording_.sample_resident_memory();
    }
    recording_.memory_meter().sample_if_due(steps_ != 0 ? meter->tid() : 0,
                                            recording_.file().used_bytes());
    table_.add(clocks);
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it costs only the samples.
}

}  // namespace tracewick::recorder
