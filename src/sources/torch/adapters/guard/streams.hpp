#pragma once

// A synchronous NCCL call runs on the caller's stream and may return no work. We then learn of its
// end as torch's watchdog does: a thread of ours polls an event recorded behind it.

#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <pthread.h>

#include <csignal>
#include <list>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "sources/torch/adapters/guard/notices.hpp"
#include "sources/torch/adapters/guard/types.hpp"

namespace tracewick::guard_adapter {

class StreamWatch {
 public:
  /// Only NVIDIA's driver lets us poll without spoiling another thread's graph capture.
  static bool is_possible() { return exchange_capture_mode() != nullptr; }

  static StreamWatch& instance() {
    static auto& watch = *new StreamWatch;
    return watch;
  }

  /// Releases `held` once the device's current stream has done all that it has been given.
  void hold_until_done(c10::Device device, std::shared_ptr<void> held) {
    std::call_once(started_, [this] { std::thread([this] { run(); }).detach(); });
    const c10::Stream stream = current_stream(device);
    std::list<Marker> added;
    added.push_back({c10::Event(device.type()), std::move(held)});
    added.back().event.record(stream);
    const std::scoped_lock lock(arrivals_mutex_);
    arrivals_.splice(arrivals_.end(), added);
  }

  /// Keeps our thread out of the driver while the process exits.
  void release_all() {
    const std::unique_lock lock(polling_mutex_, std::chrono::seconds(1));
    if (!lock) return;
    take_arrivals();
    markers_.clear();
  }

 private:
  struct Marker {
    c10::Event event;
    std::shared_ptr<void> held;
  };
  using Exchange = int(int*);

  static Exchange* exchange_capture_mode() {
    static auto* const function =
        find_function<Exchange>({"libcuda.so.1"}, "cuThreadExchangeStreamCaptureMode");
    return function;
  }

  void take_arrivals() {
    const std::scoped_lock lock(arrivals_mutex_);
    markers_.splice(markers_.end(), arrivals_);
  }

  /// An error counts as done: the guard must not end a job on a guess.
  static bool is_done(const Marker& marker) {
    bool done = true;
    attempt([&] {
      constexpr int kRelaxed = 2;
      int mode = kRelaxed;
      if (exchange_capture_mode()(&mode) != 0) throw std::runtime_error("the driver refused");
      // Otherwise the query would create a context on device 0.
      c10::impl::VirtualGuardImpl(marker.event.device_type()).setDevice(marker.event.device());
      done = marker.event.query();
    });
    return done;
  }

  [[noreturn]] void run() {
    constexpr Millis kPeriod{100};
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    pthread_setname_np(pthread_self(), "tracewick nccl");
    while (true) {
      std::this_thread::sleep_for(kPeriod);
      const std::scoped_lock lock(polling_mutex_);
      take_arrivals();
      markers_.remove_if(is_done);
    }
  }

  std::once_flag started_;
  std::mutex arrivals_mutex_;  ///< Never held while the driver is asked, which may block.
  std::list<Marker> arrivals_;
  std::timed_mutex polling_mutex_;
  std::list<Marker> markers_;
};

}  // namespace tracewick::guard_adapter
