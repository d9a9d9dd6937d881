#include "recorder/allowance.hpp"

#include <sys/resource.h>
#include <sys/vfs.h>

#include <algorithm>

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

}  // namespace tracewick::recorder
