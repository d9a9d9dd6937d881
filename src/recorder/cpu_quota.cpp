#include "recorder/cpu_quota.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

namespace tracewick::recorder {
namespace {

/// Where the hierarchy that has the CPU controller is mounted, and the process's path in it.
std::pair<std::string, std::string> own_cgroup() {
  KernelFile file("/proc/self/cgroup");
  std::pair<std::string, std::string> found("/sys/fs/cgroup", "");
  for (std::string_view rest = file.read(); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    const std::string_view named = line.substr(line.find(':') + 1);
    const std::string controllers(named.substr(0, named.find(':')));
    const std::string path(named.substr(named.find(':') + 1));
    if (("," + controllers + ",").find(",cpu,") != std::string::npos)
      return {"/sys/fs/cgroup/cpu", path};
    if (controllers.empty()) found.second = path;
  }
  return found;
}

/// 0 if it has none.
std::int64_t millicores_of(const std::string& folder) {
  KernelFile both(folder + "/cpu.max");
  const std::string_view text = both.read();
  const auto quota =
      text.empty() ? number_in(KernelFile(folder + "/cpu.cfs_quota_us").read()) : number_in(text);
  if (quota.value_or(0) <= 0) return 0;
  const auto period = text.empty() ? number_in(KernelFile(folder + "/cpu.cfs_period_us").read())
                                   : number_in(text, 1);
  return period.value_or(0) > 0 ? 1000 * quota.value_or(0) / period.value_or(1) : 0;
}

}  // namespace

void CpuQuota::find() {
  auto [mount, path] = own_cgroup();
  std::string tightest;
  millicores_ = 0;
  // A container may see its own cgroup as the root, under the host's path.
  while (true) {
    const std::int64_t quota = millicores_of(mount + path);
    if (quota != 0 && (millicores_ == 0 || std::cmp_less(quota, millicores_))) {
      millicores_ = static_cast<std::uint32_t>(quota);
      tightest = mount + path;
    }
    const std::size_t slash = path.rfind('/');
    if (slash == std::string::npos) break;
    path.resize(slash);
  }
  if (std::exchange(folder_, tightest) == tightest) return;
  statistics_.reset();
  if (!tightest.empty()) statistics_.emplace(tightest + "/cpu.stat", has_own_descriptors_);
  take_throttled_ns();
}

std::int64_t CpuQuota::take_throttled_ns() {
  if (!statistics_) return 0;
  const std::string_view text = statistics_->read();
  const std::size_t at = text.find("throttled_");
  if (at == std::string_view::npos) return 0;
  const std::int64_t unit = text.substr(at).starts_with("throttled_usec") ? 1000 : 1;
  const std::int64_t total = unit * number_in(text.substr(at), 1).value_or(0);
  return std::max<std::int64_t>(0, total - std::exchange(throttled_ns_, total));
}

}  // namespace tracewick::recorder
