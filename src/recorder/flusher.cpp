#include "recorder/flusher.hpp"

#include <cerrno>
#include <chrono>
#include <cstring>
#include <system_error>
#include <utility>

#include "posix/threads.hpp"
#include "posix/warning.hpp"

namespace tracewick::recorder {
namespace {
constexpr std::chrono::milliseconds kInterval{200};
}  // namespace

Flusher::Flusher(TraceFile& file, LossCounters& losses, std::function<void()> chore)
    : file_(file), behind_(losses.of("writes_failed")) {
  thread_ = posix::start_thread<std::jthread>(
      "tracewick", [this, chore = std::move(chore)](const std::stop_token& stop) {
        posix::use_own_descriptors();
        std::mutex mutex;
        std::unique_lock lock(mutex);
        while (!stopped_.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
          flush();
          chore();
        }
      });
}

void Flusher::flush() noexcept {
  const std::scoped_lock lock(mutex_);
  const int error = write_out();
  if ((error_.exchange(error) == 0) == (error == 0)) return;
  // The loss is uncounted once the file catches up. Writing again stores the new count even on a
  // full disk, since the header is written first and needs no new space.
  behind_.add(error == 0 ? -std::uint64_t{1} : 1);
  write_out();
}

int Flusher::write_out() noexcept {
  try {
    file_.write_out();
    return 0;
  } catch (const std::system_error& error) {
    return error.code().value();
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
}

void Flusher::warn_if_behind() {
  if (const int error = error_; error != 0 && !warned_.test_and_set()) {
    posix::warn("the trace cannot be written, and falls behind", std::strerror(error));
  }
}

}  // namespace tracewick::recorder
