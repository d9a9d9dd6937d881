#include "recorder/session.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "recorder/warning.hpp"

namespace tracewick::recorder {
namespace {

constinit FastPath no_log;  // NOLINT(bugprone-throwing-static-initialization): it is constant.
/// Set in a forked child, on its one thread, until that thread has a log.
constinit thread_local bool came_through_fork = false;

ThreadLog* own_log() {
  return &fast_path() == &no_log ? nullptr : static_cast<ThreadLog*>(&fast_path());
}

void set_own_log(ThreadLog* log) {
  detail::fast_path = log == nullptr ? &no_log : log;
  if (syscall(SYS_gettid) != getpid()) return;
  detail::main_fast_path = detail::fast_path;
  detail::main_thread = log == nullptr ? nullptr : __builtin_thread_pointer();
}

class Session {
 public:
  /// Never destroyed: other threads may still make events while the process exits.
  static Session& instance() {
    static Session& session = *new Session;
    return session;
  }

  void start(Settings settings) {
    const std::scoped_lock lock(mutex_);
    if (current_base != kNotRecording) throw std::logic_error("tracewick is already recording");
    settings_ = std::move(settings);
    recording_ = std::make_shared<Recording>(settings_, ++epoch_, facts_);
    current_base = make_stamp(epoch_, 0);
  }

  void stop() {
    std::shared_ptr<Recording> stopped;
    {
      const std::scoped_lock lock(mutex_);
      current_base = kNotRecording;
      stopped = std::exchange(recording_, nullptr);
    }
    if (stopped) stopped->set_ended(true);
    // Other threads keep the memory alive until their next event or their end.
    replace_own_log(nullptr);
  }

  void set_ended(bool ended) {
    const std::scoped_lock lock(mutex_);
    if (recording_) recording_->set_ended(ended);
  }

  void update_facts(const std::function<void(format::ProcessFacts&)>& change) {
    const std::scoped_lock lock(mutex_);
    change(facts_);
    if (recording_) recording_->set_facts(facts_);
  }

  ThreadLog* attach_thread() {
    std::unique_lock lock(mutex_);
    if (current_base == kNotRecording) return nullptr;
    // A child opens its file at its first event, so a plain fork and exec leaves none.
    if (!recording_) recording_ = std::make_shared<Recording>(settings_, epoch_, facts_);
    const format::Origin callers = std::exchange(came_through_fork, false)
                                       ? format::Origin::kInherited
                                       : format::Origin::kAlreadyRunning;
    auto log = std::make_unique<ThreadLog>(recording_, ++threads_, callers);
    lock.unlock();
    replace_own_log(log.release());
    return own_log();
  }

  tw_name& intern(format::Category category, std::string_view text, std::string_view file,
                  std::uint32_t line) noexcept {
    const std::scoped_lock lock(mutex_);
    try {
      tw_name& name = names_.intern(category, text, file, line);
      if (&name == &names_.overflow() && recording_) recording_->losses().of("names_dropped").add();
      return name;
    } catch (const std::exception& error) {
      give_up(error);
      return names_.overflow();
    }
  }

 private:
  Session() {
    // Native code can call exit() without Python's exit handlers ever running.
    std::atexit([] { instance().set_ended(true); });
    pthread_key_create(&thread_exit_, end_thread);
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] { instance().enter_child(); });
  }

  void replace_own_log(ThreadLog* log) const {
    const std::unique_ptr<ThreadLog> old(own_log());
    set_own_log(log);
    pthread_setspecific(thread_exit_, log);
  }

  static void end_thread(void* log) {
    const std::unique_ptr<ThreadLog> ending(static_cast<ThreadLog*>(log));
    set_own_log(nullptr);
    if (make_stamp(ending->recording().epoch(), 0) != current_base) return;
    try {
      ending->finish();
    } catch (const std::exception& error) {
      give_up(error);
    }
  }

  /// The parent's objects are abandoned, not destroyed: threads that do not exist here may have
  /// held their locks.
  void enter_child() {
    set_own_log(nullptr);
    pthread_setspecific(thread_exit_, nullptr);
    if (recording_) {
      recording_->disown();
      std::construct_at(&recording_);
    }
    if (current_base != kNotRecording) {
      current_base = make_stamp(++epoch_, 0);
      came_through_fork = true;
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  pthread_key_t thread_exit_{};
  NameTable names_;
  Settings settings_;
  format::ProcessFacts facts_;
  std::shared_ptr<Recording> recording_;
  std::uint32_t epoch_ = 0;
  std::uint32_t threads_ = 0;
};

}  // namespace

std::atomic<std::uint64_t> current_base = kNotRecording;
constinit thread_local FastPath* detail::fast_path = &no_log;
std::atomic<void*> detail::main_thread = nullptr;
FastPath* detail::main_fast_path = nullptr;

void start(Settings settings) { Session::instance().start(std::move(settings)); }
void stop() { Session::instance().stop(); }
void set_ended(bool ended) { Session::instance().set_ended(ended); }

void update_facts(const std::function<void(format::ProcessFacts&)>& change) {
  Session::instance().update_facts(change);
}

ThreadLog* attach_thread() {
  const std::uint64_t base = current_base.load(std::memory_order_relaxed);
  if (base == kNotRecording) return nullptr;
  ThreadLog* log = own_log();
  const bool is_current = log != nullptr && make_stamp(log->recording().epoch(), 0) == base;
  if (!is_current) log = Session::instance().attach_thread();
  if (log != nullptr) log->follow_changes();
  return log;
}

tw_name& intern(format::Category category, std::string_view text, std::string_view file,
                std::uint32_t line) noexcept {
  return Session::instance().intern(category, text, file, line);
}

void give_up(const std::exception& error) noexcept {
  if (current_base.exchange(kNotRecording) != kNotRecording) {
    warn("this process is not recorded any further", error.what());
  }
}

}  // namespace tracewick::recorder
