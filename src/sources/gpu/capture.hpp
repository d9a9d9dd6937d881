#pragma once

// Runs one vendor's back end on a thread of ours, so that neither decoding nor a hung device ever
// holds up the job.

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "sources/gpu/sink.hpp"

namespace tracewick::gpu {

using Deadline = std::chrono::steady_clock::time_point;

class Bell {
 public:
  void ring() {
    const std::scoped_lock lock(mutex_);
    rung_ = true;
    changed_.notify_all();
  }
  /// Whether it was rung since the last wait.
  bool wait_until(Deadline deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [this] { return rung_; });
    return std::exchange(rung_, false);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool rung_ = false;
};

/// Never destroyed: a vendor may call back until the process ends.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Names the library and its version.
  [[nodiscard]] virtual std::string description() const = 0;
  /// On the job's thread. Throws `Unavailable`, and then leaves nothing enabled.
  virtual void enable() = 0;

  /// Also on the job's thread. Off while a graph is built, if the vendor's graphs keep the setting.
  virtual void record_calls(bool /*on*/) {}

  // The rest runs on our threads.

  /// Lets a budget switch capture. Work that was launched while it was on must still be delivered.
  virtual void switch_capture(bool on) = 0;
  /// Asks for the records that are complete.
  virtual void flush() = 0;
  /// Decodes what the vendor has handed over, unless the vendor's own thread does.
  virtual void decode() {}
  /// After each `flush` and `decode`, for a vendor that withholds the records of a stalled device.
  virtual void look_for_stall() {}
  /// Never returns if a device hangs.
  virtual void wait_for_devices() = 0;
  /// Takes all that is left, complete or not, and disables the capture.
  virtual void finish() = 0;

  Sink sink{[this] { return now(); }};
  /// Ring it to have `decode` called soon.
  Bell bell;

 protected:
  /// The vendor's clock, or 0.
  virtual std::uint64_t now() = 0;
};

/// `find` is not called where no vendor call is safe. Throws `Unavailable`.
/// Returns the back end's description.
std::string start(const std::function<Backend&()>& find);
/// Call it before the job begins to build graphs, and after the last of those is ready.
void set_building_graphs(bool is_building);
/// Gives the devices `patience` to finish their work. Returns soon after that, whatever hangs.
void stop(std::chrono::milliseconds patience);

}  // namespace tracewick::gpu
