// Gives the watchdog its real clock, threads and store.

#include "guard/api.h"

#include <pthread.h>
#include <unistd.h>

#include <stdexcept>
#include <thread>

#include "guard/gloo_threads.hpp"
#include "guard/watchdog.hpp"
#include "posix/threads.hpp"

namespace tracewick::guard {
namespace {

constexpr Millis kTick{50};

void write_line(const std::string& line) {
  const std::string text = "tracewick: " + line + "\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

template <typename Action>
void attempt(const Action& action) noexcept {
  try {
    action();
  } catch (const std::exception& error) {
    static std::atomic_flag said;
    if (!said.test_and_set()) write_line(std::string("the guard has failed: ") + error.what());
  }
}

/// Calls `step` until it returns false.
template <typename Step>
void repeat(const char* name, Step step) {
  attempt([&] {
    posix::start_thread(name, [step] {
      while (true) {
        std::this_thread::sleep_for(kTick);
        bool goes_on = true;
        attempt([&] { goes_on = step(); });
        if (!goes_on) return;
      }
    }).detach();
  });
}

class AdapterStore final : public Store {
 public:
  explicit AdapterStore(tw_guard_store store) : store_(store) {}
  AdapterStore(const AdapterStore&) = delete;
  AdapterStore& operator=(const AdapterStore&) = delete;
  ~AdapterStore() override { store_.release(store_.context); }

  std::int64_t add(const std::string& key, std::int64_t amount) override {
    std::int64_t sum = 0;
    check(store_.add(store_.context, key.c_str(), amount, &sum));
    return sum;
  }
  void set(const std::string& key, const std::string& value) override {
    check(store_.set(store_.context, key.c_str(), value.c_str(), false));
  }
  void set_if_missing(const std::string& key, const std::string& value) override {
    check(store_.set(store_.context, key.c_str(), value.c_str(), true));
  }
  bool has_all(std::span<const std::string> keys) override {
    bool found = false;
    check(store_.has_all(store_.context, pointers(keys).data(), keys.size(), &found));
    return found;
  }
  std::vector<std::string> get(std::span<const std::string> keys) override {
    std::vector<std::string> values;
    const auto take = [](void* list, const char* bytes, std::size_t size) {
      static_cast<std::vector<std::string>*>(list)->emplace_back(bytes, size);
    };
    check(store_.get(store_.context, pointers(keys).data(), keys.size(), take, &values));
    return values;
  }

 private:
  static void check(bool succeeded) {
    if (!succeeded) throw std::runtime_error("the store is lost");
  }
  static std::vector<const char*> pointers(std::span<const std::string> keys) {
    std::vector<const char*> list(keys.size());
    std::ranges::transform(keys, list.begin(), [](const std::string& key) { return key.c_str(); });
    return list;
  }

  tw_guard_store store_;
};

/// Never destroyed: a collective can still hang while the process exits.
class Process final : public Host {
 public:
  explicit Process(tw_guard_trace trace) : trace_(trace) {}

  Time now() override { return std::chrono::steady_clock::now(); }
  void say(const std::string& line) override { write_line(line); }
  std::uint32_t begin_span(const std::string& name) override {
    return trace_.begin_span(name.c_str());
  }
  void end_span(std::uint32_t span) override { trace_.end_span(span); }
  std::optional<Nanos> activity(const Queue& queue) override {
    return threads.cpu_time(&queue, now());
  }

  GlooThreads threads;
  Watchdog watchdog{*this};

 private:
  tw_guard_trace trace_;
};

std::atomic<Process*> current = nullptr;

Process& start(tw_guard_trace trace) {
  // A forked child lacks our threads and may inherit held locks, so it starts afresh.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
  if (Process* const running = current) return *running;
  auto* const process = new Process(trace);
  current = process;
  repeat("tracewick guard", [process] {
    process->watchdog.tick();
    return true;
  });
  return *process;
}

template <typename Action>
void with_watchdog(const Action& action) noexcept {
  if (Process* const process = current) attempt([&] { action(process->watchdog); });
}

}  // namespace
}  // namespace tracewick::guard

using namespace tracewick::guard;

struct tw_guard_group {
  Process* process;
  Limits limits;
  std::shared_ptr<Queue> queue;

  [[nodiscard]] bool is_inherited() const { return process != current; }
};

void tw_guard_connect(tw_guard_store store, int rank, tw_guard_trace trace) noexcept {
  attempt([&] {
    Watchdog& watchdog = start(trace).watchdog;
    const auto board = watchdog.connect(std::make_unique<AdapterStore>(store), rank);
    repeat("tracewick store", [&watchdog, board] {
      watchdog.exchange(*board);
      return !board->is_closed();
    });
  });
}

void tw_guard_disconnect() noexcept {
  with_watchdog([](Watchdog& watchdog) {
    watchdog.tick();  // Ends a finished extension while the recording is still on.
    watchdog.disconnect();
  });
}

tw_guard_group* tw_guard_join(const tw_guard_membership* membership) noexcept {
  tw_guard_group* group = nullptr;
  with_watchdog([&, given = *membership](Watchdog& watchdog) {
    const Limits limits(Nanos(given.cap_ns), given.fudge_percent);
    auto queue = std::make_shared<Queue>(
        !given.is_gloo, [given] { return Millis(given.timeout_ms(given.context)); },
        [given](const std::string& reason) { given.expire(given.context, reason.c_str()); });
    std::vector<int> ranks(given.ranks, given.ranks + given.size);
    if (!watchdog.join({given.key, given.label, std::move(ranks), given.is_gloo, queue}, limits)) {
      return;
    }
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `with_watchdog` catches it.
    group = new tw_guard_group{current, limits, std::move(queue)};
    if (given.is_gloo) group->process->threads.add(group->queue.get());
  });
  return group;
}

void tw_guard_leave(tw_guard_group* group) noexcept {
  if (group->is_inherited()) return;
  group->queue->close();
  group->process->threads.remove(group->queue.get());
  delete group;
}

int64_t tw_guard_backstop_ms(tw_guard_group* group, int64_t timeout_ms) noexcept {
  if (group->is_inherited()) return 0;
  return group->limits.backstop(Millis(timeout_ms)).value_or(Millis()).count();
}

uint64_t tw_guard_issued(tw_guard_group* group, const char* name, bool is_rooted,
                         int64_t timeout_ms) noexcept {
  std::uint64_t number = 0;
  attempt([&] { number = group->queue->issue(name, is_rooted, Millis(timeout_ms)); });
  return number;
}

void tw_guard_finished(tw_guard_group* group, uint64_t number, bool by_worker) noexcept {
  if (group->is_inherited()) return;
  if (by_worker) {
    attempt([&] {
      if (group->process->threads.claim(group->queue.get())) group->queue->add_worker();
    });
    group->queue->enter_callbacks();
  }
  group->queue->finish(number);
}

void tw_guard_callbacks_returned(tw_guard_group* group) noexcept {
  group->queue->leave_callbacks();
}

void tw_guard_compiling(const char* what) noexcept {
  with_watchdog([&](Watchdog& watchdog) { watchdog.set_compiling(what); });
}

void tw_guard_saved(double nanoseconds, const char* what) noexcept {
  with_watchdog([&](Watchdog& watchdog) {
    watchdog.note_saving(std::chrono::duration<double, std::nano>(nanoseconds), what);
  });
}

void tw_guard_say_once(const char* line) noexcept {
  with_watchdog([&](Watchdog& watchdog) { watchdog.say_once(line); });
}
