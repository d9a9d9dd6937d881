#include "recorder/session.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "posix/warning.hpp"
#include "recorder/inheritance.hpp"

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

/// Whether the current `Visit` interrupted another. The thread's log must not be replaced then.
bool is_nested() { return detail::visits > 1; }

void finish_history(Recording& recording) noexcept try {
  ThreadLog* const log = own_log();
  if (log != nullptr && &log->recording() == &recording && !is_nested())
    recording.pass_time(log->read_split(read_ticks()));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it lacks its last moments.
}

/// A thread's first exception allocates, and the loader aborts the process if that fails.
void prepare_for_exceptions() {
  [[maybe_unused]] const volatile int count = std::uncaught_exceptions();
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
    prepare_for_exceptions();
    inheritance_.release_memory();
    inheritance_.settle(true);
    settle_last_file();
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
    if (stopped) {
      if (!is_nested()) stopped->sampler().suspend();
      finish_history(*stopped);
      stopped->set_ended(true);
    }
    // Other threads keep the memory alive until their next event or their end.
    if (!is_nested()) replace_own_log(nullptr);
  }

  void set_ended(bool ended) {
    const std::scoped_lock lock(mutex_);
    if (!recording_) return;
    finish_history(*recording_);
    recording_->set_ended(ended);
  }

  void expect_exit(bool may_go_on) {
    const std::scoped_lock lock(mutex_);
    if (!recording_) return;
    last_file_ = recording_->path();
    exit_is_in_doubt_ = may_go_on;
  }

  void note_caught() {
    const std::scoped_lock lock(mutex_);
    if (exit_is_in_doubt_) settle_last_file();
  }

  void note_exit(int status) {
    constexpr unsigned kStatusMask = 0xff;
    const std::scoped_lock lock(mutex_);
    status = static_cast<int>(static_cast<unsigned>(status) & kStatusMask);
    if (status != 0 || exit_is_in_doubt_)
      write_exit_status(recording_ ? recording_->path() : last_file_, status);
  }

  void flush() {
    const std::scoped_lock lock(mutex_);
    if (recording_) recording_->flush();
  }

  void update_facts(const std::function<void(format::ProcessFacts&)>& change) {
    const std::scoped_lock lock(mutex_);
    change(facts_);
    if (recording_) recording_->set_facts(facts_);
  }

  ThreadLog* attach_thread() {
    prepare_for_exceptions();
    std::unique_lock lock(mutex_);
    if (current_base == kNotRecording) return nullptr;
    // A child opens its file at its first event, so a plain fork and exec leaves none.
    if (!recording_) {
      inheritance_.release_memory();
      recording_ = std::make_shared<Recording>(settings_, epoch_, facts_);
      inheritance_.settle(true);
    }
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
    try {
      const std::scoped_lock lock(mutex_);
      tw_name& name = names_.intern(category, text, file, line);
      if (&name == &names_.overflow() && recording_) recording_->losses().of("names_dropped").add();
      return name;
    } catch (const std::exception& error) {
      give_up(error);
      return names_.overflow();
    }
  }

  void count_failure() noexcept {
    const std::scoped_lock lock(mutex_);
    if (recording_) recording_->losses().of("recording_failed").add();
    inheritance_.settle(false);
  }

 private:
  Session() {
#ifdef __GLIBC__
    // Handlers run in reverse, so this comes after the last flush.
    on_exit(
        [](int status, void* /*unused*/) {
          const Visit visit;
          if (!is_nested()) instance().note_exit(status);
        },
        nullptr);
#endif
    // Native code can call exit() without Python's exit handlers ever running.
    std::atexit([] { instance().exit_process(); });
    pthread_key_create(&thread_exit_, end_thread);
    // A fork or an exit in the middle of a visit comes from a signal handler, and must not wait.
    pthread_atfork(
        [] {
          if (detail::visits++ == 0) instance().mutex_.lock();
        },
        [] {
          if (--detail::visits == 0) instance().mutex_.unlock();
        },
        [] { instance().enter_child(); });
  }

  void settle_last_file() {
    if (std::exchange(exit_is_in_doubt_, false)) write_exit_status(last_file_, 0);
    last_file_.clear();
  }

  void exit_process() {
    const Visit visit;
    if (!is_nested()) return set_ended(true);
    if (recording_) recording_->mark_ended(true);
  }

  void replace_own_log(ThreadLog* log) const {
    const std::unique_ptr<ThreadLog> old(own_log());
    set_own_log(log);
    pthread_setspecific(thread_exit_, log);
  }

  static void end_thread(void* log) {
    const Visit visit;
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
    last_file_.clear();
    exit_is_in_doubt_ = false;
    if (recording_) {
      inheritance_.take(*recording_);
      std::construct_at(&recording_);
    }
    if (current_base != kNotRecording) {
      current_base = make_stamp(++epoch_, 0);
      came_through_fork = true;
    }
    if (--detail::visits == 0) return mutex_.unlock();
    std::construct_at(&mutex_);
  }

  std::mutex mutex_;
  pthread_key_t thread_exit_{};
  NameTable names_;
  Settings settings_;
  format::ProcessFacts facts_;
  std::shared_ptr<Recording> recording_;
  std::string last_file_;  ///< The file of a recording that was stopped for the process's exit.
  bool exit_is_in_doubt_ = false;  ///< An exception caused that stop, and may yet be caught.
  Inheritance inheritance_;
  std::uint32_t epoch_ = 0;
  std::uint32_t threads_ = 0;
};

/// The session, for the length of one expression.
struct Visiting : Visit {
  Session* operator->() const { return &Session::instance(); }
};

}  // namespace

std::atomic<std::uint64_t> current_base = kNotRecording;
constinit thread_local FastPath* detail::fast_path = &no_log;
std::atomic<void*> detail::main_thread = nullptr;
FastPath* detail::main_fast_path = nullptr;
constinit thread_local unsigned detail::visits = 0;

void start(Settings settings) { Visiting()->start(std::move(settings)); }
void stop() { Visiting()->stop(); }
void set_ended(bool ended) { Visiting()->set_ended(ended); }
void expect_exit(bool may_go_on) { Visiting()->expect_exit(may_go_on); }
void note_caught() { Visiting()->note_caught(); }
void note_exit(int status) { Visiting()->note_exit(status); }
void flush() { Visiting()->flush(); }

void update_facts(const std::function<void(format::ProcessFacts&)>& change) {
  Visiting()->update_facts(change);
}

ThreadLog* attach_thread() {
  const std::uint64_t base = current_base.load(std::memory_order_relaxed);
  if (base == kNotRecording) return nullptr;
  ThreadLog* log = own_log();
  const bool is_current = log != nullptr && make_stamp(log->recording().epoch(), 0) == base;
  if (!is_current) log = is_nested() ? nullptr : Session::instance().attach_thread();
  if (log != nullptr) log->follow_changes();
  return log;
}

tw_name& intern(format::Category category, std::string_view text, std::string_view file,
                std::uint32_t line) noexcept {
  return Visiting()->intern(category, text, file, line);
}

void give_up(const std::exception& error) noexcept {
  if (current_base.exchange(kNotRecording) != kNotRecording) {
    posix::warn("this process is not recorded any further", error.what());
    Session::instance().count_failure();
  }
}

}  // namespace tracewick::recorder
