#include "guard/gloo_threads.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>

namespace tracewick::guard {
namespace {

std::set<pid_t> all_threads() {
  std::set<pid_t> threads;
  std::error_code failure;
  for (std::filesystem::directory_iterator task("/proc/self/task", failure), end;
       !failure && task != end; task.increment(failure)) {
    threads.insert(std::stoi(task->path().filename()));
  }
  return threads;
}

bool is_worker(pid_t thread) {
  std::string name;
  std::ifstream("/proc/self/task/" + std::to_string(thread) + "/comm") >> name;
  return name == "pt_gloo_runloop";
}

/// A precise clock advances a little between two reads. One that counts ticks jumps by 1 ms or
/// more.
bool counts_finely(GlooThreads::ReadCpuTime read) {
  constexpr int kTries = 100;
  constexpr Nanos kFineStep = std::chrono::microseconds(100);
  const auto self = static_cast<pid_t>(syscall(SYS_gettid));
  for (int tried = 0; tried < kTries; ++tried) {
    const std::optional<Nanos> first = read(self);
    const std::optional<Nanos> second = read(self);
    if (first && second && *second > *first && *second - *first < kFineStep) return true;
  }
  return false;
}

}  // namespace

std::optional<Nanos> GlooThreads::read_cpu_time(pid_t thread) {
  // Linux's encoding, as in pthread_getcpuclockid: per thread (4), by the scheduler's count (2).
  const auto clock = static_cast<clockid_t>((~static_cast<unsigned>(thread) << 3U) | 6U);
  timespec time{};
  if (clock_gettime(clock, &time) != 0) return std::nullopt;
  return std::chrono::seconds(time.tv_sec) + Nanos(time.tv_nsec);
}

GlooThreads::GlooThreads(ReadCpuTime read) : read_(read), counts_finely_(counts_finely(read)) {}

bool GlooThreads::claim(const Queue* owner) {
  thread_local bool claimed = false;  // A worker serves one group for life.
  if (std::exchange(claimed, true)) return false;
  const std::scoped_lock lock(mutex_);
  owners_[static_cast<pid_t>(syscall(SYS_gettid))] = owner;
  return true;
}

void GlooThreads::add(const Queue* owner) {
  std::set<pid_t> threads = all_threads();
  const std::scoped_lock lock(mutex_);
  std::set<pid_t>& born = born_with_[owner];
  std::ranges::set_difference(threads, at_last_addition_, std::inserter(born, born.end()));
  at_last_addition_ = std::move(threads);
  next_scan_ = Time::min();
}

void GlooThreads::remove(const Queue* owner) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(owners_, [&](const auto& entry) { return entry.second == owner; });
  born_with_.erase(owner);
}

std::optional<Nanos> GlooThreads::cpu_time(const Queue* owner, Time now) {
  const std::scoped_lock lock(mutex_);
  const auto born = born_with_.find(owner);
  if (!counts_finely_ || born == born_with_.end()) return std::nullopt;
  if (now >= next_scan_) {  // Rescan, since a thread names itself only once it runs.
    workers_.clear();
    std::ranges::copy_if(all_threads(), std::back_inserter(workers_), is_worker);
    next_scan_ = now + std::chrono::seconds(1);
  }
  // Groups that were made before the guard began are added together, and cannot be told apart.
  const auto is_own = [&](pid_t thread) { return born->second.contains(thread); };
  const bool knows_own = std::ranges::any_of(workers_, is_own);
  std::optional<Nanos> sum;
  for (const pid_t thread : workers_) {
    const auto claim = owners_.find(thread);
    if (claim != owners_.end() ? claim->second != owner : knows_own && !is_own(thread)) continue;
    if (const std::optional<Nanos> time = read_(thread)) sum = sum.value_or(Nanos()) + *time;
  }
  return sum;
}

}  // namespace tracewick::guard
