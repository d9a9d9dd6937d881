#include "recorder/cpu_quota.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "recorder/cgroups.hpp"

namespace tracewick::recorder {
namespace {

/// Returns the CPU quota of the cgroup in `folder`, or 0 if it has none.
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
  std::string tightest;
  millicores_ = 0;
  for (const std::string& folder : own_cgroups("cpu")) {
    const std::int64_t quota = millicores_of(folder);
    if (quota != 0 && (millicores_ == 0 || std::cmp_less(quota, millicores_))) {
      millicores_ = static_cast<std::uint32_t>(quota);
      tightest = folder;
    }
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
