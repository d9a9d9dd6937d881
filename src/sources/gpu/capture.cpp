#include "sources/gpu/capture.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <thread>

#include "posix/threads.hpp"
#include "recorder/budgeting.hpp"
#include "sources/gpu/library.hpp"

namespace tracewick::gpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// A kill loses at most this much, plus the buffers that hold unfinished work.
constexpr std::chrono::milliseconds kFlushInterval = 100ms;
constexpr std::chrono::milliseconds kTimeToFinish = 5s;
constexpr std::chrono::milliseconds kPatienceAtExit = 1s;
constexpr std::chrono::milliseconds kLongestForkDelay = 200ms;

/// One capture, from start to stop. Threads share ownership, since a hung one outlives the stop.
struct Run {
  explicit Run(Backend& chosen) : backend(chosen) {}

  Backend& backend;
  std::atomic<bool> stopping = false;
  std::chrono::milliseconds patience{0};
  std::atomic<bool> devices_idle = false;
  bool is_capturing = true;  ///< Only for the thread that collects.
  Bell finished;
};

struct State {
  std::mutex mutex;
  std::shared_ptr<Run> run;
  bool stuck = false;
  /// The process that made the first vendor call. In its forks, such calls can hang.
  std::atomic<pid_t> owner = 0;
  /// Held during a flush, to delay a fork: a child that inherits the flush's locks hangs at exit.
  std::atomic_flag flushing;
  std::atomic<bool> is_building_graphs = false;
  // Whether the budget wants capture, and the back end to wake when that changes.
  std::atomic<bool> is_wanted = true;
  std::atomic<Backend*> switched = nullptr;
};

State& state() {
  static State& instance = *new State;
  return instance;
}

bool is_fork() { return state().owner != 0 && state().owner != getpid(); }

void spawn(std::function<void()> body) {
  posix::start_thread("tracewick-gpu", std::move(body)).detach();
}

template <typename Work>
void unless_forking(const Work& work) {
  if (state().flushing.test_and_set()) return;
  contained(work);
  state().flushing.clear();
}

void ask_for_switch(bool on) {
  state().is_wanted = on;
  if (Backend* const backend = state().switched; backend != nullptr && !is_fork())
    backend->bell.ring();
}

/// Never switches while a graph is built, since the graph may keep the setting.
void follow_budget(Run& run) {
  if (run.is_capturing == state().is_wanted || state().is_building_graphs) return;
  unless_forking([&] { run.backend.switch_capture(run.is_capturing = !run.is_capturing); });
}

template <typename Done>
void collect_until(Run& run, const Done& done) {
  Backend& backend = run.backend;
  for (Deadline next = Clock::now() + kFlushInterval; !done();) {
    backend.bell.wait_until(next);
    follow_budget(run);
    const bool is_due = Clock::now() >= next;
    if (is_due) {
      unless_forking([&] { backend.flush(); });
      backend.sink.sample_clock();
      next = Clock::now() + kFlushInterval;
    }
    contained([&] { backend.decode(); });
    if (is_due) unless_forking([&] { backend.look_for_stall(); });
  }
}

void work(const std::shared_ptr<Run>& run) {
  Backend& backend = run->backend;
  collect_until(*run, [&] { return run->stopping.load(); });
  unless_forking([&] { backend.flush(); });
  contained([&] { backend.decode(); });
  // Waiting for a device would spoil a graph that any of the job's threads is capturing.
  const bool waits = run->patience > 0ms && !backend.sink.is_capturing() &&
                     (run->is_capturing || !state().is_building_graphs);
  if (waits) {
    contained([&] {
      spawn([run] {
        contained([&] { run->backend.wait_for_devices(); });
        run->devices_idle = true;
        run->backend.bell.ring();
      });
    });
    const Deadline deadline = Clock::now() + run->patience;
    collect_until(*run, [&] { return run->devices_idle || Clock::now() >= deadline; });
  }
  const bool is_stalled = waits && !run->devices_idle;
  if (is_stalled) tw_count_loss("gpu_busy_at_stop", 1);
  contained([&] {
    if (is_stalled) return backend.sink.take_by_force([&] { backend.finish(); });
    backend.finish();
    waits ? backend.sink.note_idle() : backend.sink.end_preview();
  });
  backend.sink.close();
  run->finished.ring();
}

thread_local bool fork_holds_flushing = false;

void hold_flushing() {
  const Deadline deadline = Clock::now() + kLongestForkDelay;
  while (!is_fork() && !(fork_holds_flushing = !state().flushing.test_and_set()) &&
         Clock::now() < deadline) {
    std::this_thread::sleep_for(100us);
  }
}

void release_flushing() {
  if (std::exchange(fork_holds_flushing, false)) state().flushing.clear();
}

/// Called after the vendor's library has registered its own handlers, so ours run before those.
void register_handlers() {
  static std::once_flag once;
  std::call_once(once, [] {
    pthread_atfork(hold_flushing, release_flushing, release_flushing);
    // Native code can call exit() without Python's exit handlers ever running.
    std::atexit([] { stop(kPatienceAtExit); });
  });
}

}  // namespace

std::string start(const std::function<Backend&()>& find) {
  if (is_fork()) throw Unavailable("gpu_forked", "the parent process was already using the GPU");
  const std::scoped_lock lock(state().mutex);
  if (state().stuck) throw Unavailable("gpu_refused", "an earlier flush has not returned");
  if (state().run) return state().run->backend.description();
  Backend& backend = find();
  state().owner = getpid();
  const auto run = std::make_shared<Run>(backend);
  backend.sink.open();
  backend.enable();
  register_handlers();
  spawn([run] { work(run); });
  state().run = run;
  state().switched = &backend;
  tw_set_device_switch(ask_for_switch);
  // A clean stop subtracts this again, so a count that remains means a kill.
  tw_count_loss("gpu_not_drained", 1);
  return backend.description();
}

void set_building_graphs(bool is_building) {
  if (state().owner != getpid()) return;
  const std::scoped_lock lock(state().mutex);
  state().is_building_graphs = is_building;
  if (state().run) state().run->backend.record_calls(!is_building);
}

void stop(std::chrono::milliseconds patience) {
  if (state().owner != getpid()) return;
  const std::scoped_lock lock(state().mutex);
  const std::shared_ptr<Run> run = std::exchange(state().run, nullptr);
  if (!run) return;
  tw_set_device_switch(nullptr);
  run->patience = patience;
  run->stopping = true;
  run->backend.bell.ring();
  state().stuck = !run->finished.wait_until(Clock::now() + patience + kTimeToFinish);
  if (!state().stuck) tw_count_loss("gpu_not_drained", -std::uint64_t{1});
}

}  // namespace tracewick::gpu
