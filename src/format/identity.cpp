#include "format/identity.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>

namespace tracewick::format {
namespace {

std::string read_small_file(const std::string& path) {
  std::string text(1024, '\0');
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t length = read(file, text.data(), text.size());
  close(file);
  text.resize(length < 0 ? 0 : length);
  return text;
}

}  // namespace

std::optional<std::uint64_t> start_time_of(std::uint32_t pid) {
  const std::string stat = read_small_file("/proc/" + std::to_string(pid) + "/stat");
  // The second field is the command, which may itself hold spaces and brackets.
  std::size_t at = stat.rfind(") ");
  if (at == std::string::npos || stat[at + 2] == 'Z') return std::nullopt;
  constexpr int kStartTimeField = 22;
  for (int field = 2; field < kStartTimeField && at != std::string::npos; ++field)
    at = stat.find(' ', at + 1);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoull(&stat[at], nullptr, 10);
}

ProcessIdentity own_identity() {
  ProcessIdentity identity{};
  identity.pid = getpid();
  identity.parent_pid = getppid();
  identity.start_time = start_time_of(identity.pid).value_or(0);
  struct stat pid_namespace{};
  if (stat("/proc/self/ns/pid", &pid_namespace) == 0) identity.pid_namespace = pid_namespace.st_ino;
  const std::string boot_id = read_small_file("/proc/sys/kernel/random/boot_id");
  identity.boot_id.assign(std::string_view(boot_id).substr(0, boot_id.find('\n')));
  utsname system{};
  if (uname(&system) == 0) identity.host.assign(system.nodename);
  return identity;
}

std::string host_in_file_names(const ProcessIdentity& identity) {
  std::string host(identity.host.view());
  std::ranges::replace(host, '/', '_');
  return host;
}

}  // namespace tracewick::format
