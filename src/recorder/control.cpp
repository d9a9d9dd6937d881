#include "recorder/control.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "format/identity.hpp"
#include "recorder/clock.hpp"

namespace tracewick::recorder {
namespace {

using std::chrono::nanoseconds;

nanoseconds from_timespec(timespec time) {
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

timespec to_timespec(nanoseconds time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return {seconds.count(), (time - seconds).count()};
}

nanoseconds wall_clock_lead() { return read_clock(CLOCK_REALTIME) - read_clock(CLOCK_MONOTONIC); }

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

/// If this fails, children only miss a command.
void touch(const std::string& path, const timespec* times) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return;
  futimens(file, times);
  close(file);
}

}  // namespace

Control::Control(const std::string& folder, const format::ProcessIdentity& identity)
    : paused_(folder + "/paused"), job_snapshot_{folder + "/snapshot"} {
  const std::string host = format::host_in_file_names(identity);
  const auto path_of = [&](std::uint32_t pid, const char* what) {
    return folder + "/." + host + "-" + std::to_string(pid) + what;
  };
  parent_differs_path_ = path_of(identity.parent_pid, ".differs");
  own_differs_path_ = path_of(identity.pid, ".differs");
  parent_snapshot_.path = path_of(identity.parent_pid, ".snapshot");
  own_snapshot_ = path_of(identity.pid, ".snapshot");
  poll();
}

/// The file's access and modification times give the start and end of the requested snapshot.
std::optional<TimeRange> Control::take_change(Watched& file) {
  struct stat status{};
  if (stat(file.path.c_str(), &status) != 0) return std::nullopt;
  const nanoseconds modified = from_timespec(status.st_mtim);
  if (std::exchange(file.modified, modified) == modified) return std::nullopt;
  const nanoseconds lead = wall_clock_lead();
  return TimeRange{std::min(from_timespec(status.st_atim), modified) - lead, modified - lead};
}

std::vector<Control::Request> Control::poll() {
  const bool paused = exists(paused_);
  if (std::exchange(job_paused_, paused) != paused) own_choice_.reset();
  parent_differs_ = exists(parent_differs_path_);
  tell_children();
  std::vector<Request> requests;
  if (const auto stretch = take_change(job_snapshot_)) requests.push_back({*stretch, false});
  if (const auto stretch = take_change(parent_snapshot_)) requests.push_back({*stretch, true});
  return requests;
}

void Control::set_paused(bool paused) {
  own_choice_ = paused;
  tell_children();
}

void Control::tell_children() {
  const bool differs = is_paused() != job_paused_;
  if (std::exchange(told_differs_, differs) == differs) return;
  if (differs) return touch(own_differs_path_, nullptr);
  unlink(own_differs_path_.c_str());
}

void Control::withdraw() {
  if (std::exchange(told_differs_, false)) unlink(own_differs_path_.c_str());
  if (std::exchange(has_asked_, false)) unlink(own_snapshot_.c_str());
}

void Control::ask_children_to_keep(TimeRange stretch) {
  has_asked_ = true;
  const nanoseconds lead = wall_clock_lead();
  const std::array times = {to_timespec(stretch.start + lead), to_timespec(stretch.end + lead)};
  touch(own_snapshot_, times.data());
}

}  // namespace tracewick::recorder
