#pragma once

// What the fake vendor libraries share. Each behaves as its vendor documents, and a test plays the
// job and the device through the `fake_` functions. FAKE_GPU="key=number,..." makes one misbehave.

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <span>
#include <string>
#include <string_view>

namespace fake {

enum class Kind : std::uint8_t { kKernel, kToDevice, kToHost, kOnDevice, kMemset, kPeer, kSync };

/// Times are on the vendor's clock. Work is unfinished until that clock reaches its end.
struct Work {
  const char* name;
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t bytes;
  std::uint32_t device;
  std::uint32_t stream;
  Kind kind;
};

struct Call {
  const char* name;  ///< Null for work whose launch is not seen.
  std::uint64_t start;
  std::uint64_t end;
  std::uint32_t correlation;
  std::uint32_t tid;
  std::uint32_t result;
};

/// Lives in the fake driver.
struct Driver {
  std::atomic<std::uint64_t> busy_until = 0;
  std::atomic<std::uint64_t (*)()> now = nullptr;
  std::atomic<void (*)(const char* name)> on_call = nullptr;
};

inline std::int64_t option(std::string_view key, std::int64_t otherwise = 0) {
  const char* const given = std::getenv("FAKE_GPU");
  const std::string options = std::string(",") + (given == nullptr ? "" : given);
  const std::size_t at = options.find("," + std::string(key) + "=");
  return at == std::string::npos ? otherwise : std::stoll(options.substr(at + key.size() + 2));
}

[[noreturn]] inline void misuse(const char* what) {
  std::fprintf(stderr, "fake GPU library: %s\n", what);
  std::abort();
}

[[noreturn]] inline void hang() {
  for (;;) pause();
}

inline std::uint32_t tid() { return syscall(SYS_gettid); }

inline std::uint64_t read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (time.tv_sec * 1'000'000'000ULL) + time.tv_nsec;
}

/// Null unless it is loaded already.
inline Driver* loaded_driver(const char* name) {
  void* const library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
  return library == nullptr ? nullptr : static_cast<Driver*>(dlsym(library, "fake_driver"));
}

inline void keep_busy(Driver& driver, std::span<const Work> work) {
  for (const Work& item : work) {
    if (item.end > driver.busy_until) driver.busy_until = item.end;
  }
}

}  // namespace fake

extern "C" {
std::uint64_t fake_now();
/// Makes the call, which causes the work.
void fake_launch(const fake::Call* call, const fake::Work* work, std::size_t count);
/// Launches kernels that have ended already, as fast as it can.
void fake_burst(std::uint64_t launches);
/// Something that happens in mid-run; each library says what it knows.
void fake_event(const char* what);
}

namespace fake {

/// The body of `fake_burst`. The names are as long as those of torch's kernels.
inline void burst(const char* function, std::uint64_t launches) {
  constexpr std::uint32_t kNames = 64;
  static const auto& names = *[] {
    auto* const all = new std::array<std::string, kNames>;
    for (std::uint32_t at = 0; at < kNames; ++at) {
      (*all)[at] = "_Z200" + std::string(198, 'k') + std::to_string(at + 10) + "v";
    }
    return all;
  }();
  static std::atomic<std::uint32_t> next = 1'000'000;
  const std::uint32_t first = next.fetch_add(launches);
  const std::uint32_t thread = tid();
  std::uint64_t now = 0;
  for (std::uint32_t at = 0; at < launches; ++at) {
    now = at % 64 == 0 ? fake_now() - 1000 : now + 4;
    const Call call{function, now, now + 1, first + at, thread};
    const Work work{names[at % kNames].c_str(), now + 2, now + 3, 0, 0, 7};
    fake_launch(&call, &work, 1);
  }
}

}  // namespace fake
