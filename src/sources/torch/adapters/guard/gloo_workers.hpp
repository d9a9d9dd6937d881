#pragma once

// The guard sees progress in the CPU time of Gloo's threads, which it finds by name. Older releases
// leave them unnamed, so we name them. An idle one sleeps on a condition variable inside its back
// end object, and Linux shows that address.

#include <dirent.h>
#include <sys/syscall.h>

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "sources/torch/adapters/guard/gloo.hpp"

namespace tracewick::guard_adapter {

/// The /proc folders of the back end's idle threads.
inline std::vector<std::string> idle_gloo_workers(const c10d::Backend& gloo) {
  constexpr std::uintptr_t kLargestBackend = 1024;
  const auto start = reinterpret_cast<std::uintptr_t>(&gloo);
  std::multimap<std::uintptr_t, std::string> sleepers;
  const std::unique_ptr<DIR, int (*)(DIR*)> tasks(opendir("/proc/self/task"), closedir);
  while (const dirent* const entry = tasks ? readdir(tasks.get()) : nullptr) {
    if (entry->d_name[0] == '.') continue;
    const std::string task = std::string("/proc/self/task/") + entry->d_name;
    std::int64_t call = 0;
    std::uintptr_t address = 0;
    std::ifstream(task + "/syscall") >> call >> std::hex >> address;
    if (call == SYS_futex && address - start < kLargestBackend) sleepers.emplace(address, task);
  }
  std::vector<std::string> workers;
  for (const auto& [address, task] : sleepers) {
    // An address past the first condition variable belongs to the next object.
    if (address - sleepers.begin()->first < sizeof(std::condition_variable))
      workers.push_back(task);
  }
  return workers;
}

/// False unless all the threads are found: two for each network interface.
inline bool name_gloo_workers(const c10d::Backend& gloo) {
  constexpr int kTries = 200;  // They may still be starting, or be at work.
  std::size_t before = 0;
  for (int tried = 0; tried < kTries; ++tried) {
    const std::vector<std::string> workers = idle_gloo_workers(gloo);
    const bool is_settled = std::exchange(before, workers.size()) == workers.size();
    if (is_settled && static_cast<int>(workers.size()) >= 2 * named_gloo_interfaces()) {
      // NOLINTNEXTLINE(modernize-use-ranges): C++17.
      return std::all_of(workers.begin(), workers.end(), [](const auto& task) {
        return (std::ofstream(task + "/comm") << "pt_gloo_runloop" << std::flush).good();
      });
    }
    std::this_thread::sleep_for(Millis(2));
  }
  return false;
}

}  // namespace tracewick::guard_adapter
