#include "recorder/allowance.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace tracewick::recorder {
namespace {

constexpr std::size_t kSharesOfMemory = 32;

std::size_t limit_on(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

}  // namespace

std::size_t file_size_allowed() { return limit_on(RLIMIT_FSIZE); }

std::size_t memory_allowed() {
  return std::min(limit_on(RLIMIT_AS), limit_on(RLIMIT_DATA)) / kSharesOfMemory;
}

bool disk_allows(const std::string& path, std::size_t size, std::size_t more) {
  struct statfs disk{};
  // Some file systems have no size, or do not tell it.
  if (statfs(path.c_str(), &disk) != 0 || disk.f_blocks == 0 || disk.f_bsize <= 0) return true;
  return disk.f_bavail >= (size + more) / disk.f_bsize;
}

std::int64_t resident_bytes(std::size_t of_trace, bool is_mapped) {
  const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  std::array<char, 64> text{};
  const bool was_read = read(file, text.data(), text.size() - 1) > 0;
  close(file);
  const std::size_t second_field = std::string_view(text.data()).find(' ');
  if (!was_read || second_field == std::string_view::npos) return 0;
  char* third_field = nullptr;
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const std::int64_t all = std::strtoll(&text[second_field], &third_field, 10) * page;
  const std::int64_t in_files = std::strtoll(third_field, nullptr, 10) * page;
  // The kernel may have taken back some of the trace's pages.
  return all - std::min(static_cast<std::int64_t>(of_trace), is_mapped ? in_files : all - in_files);
}

}  // namespace tracewick::recorder
