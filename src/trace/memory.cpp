#include "trace/memory.hpp"

#include <algorithm>
#include <array>

namespace tracewick::trace {
namespace {

/// Beyond any real figure, and small enough that sums do not overflow.
constexpr std::int64_t kMostBytes = std::int64_t{1} << 46U;
constexpr std::size_t kMostGpus = 64;

void keep_plausible(std::initializer_list<std::int64_t*> figures, std::int64_t least = 0) {
  for (std::int64_t* const figure : figures) *figure = std::clamp(*figure, least, kMostBytes);
}

void mend_holder(Holder& holder, std::size_t names) {
  std::erase_if(holder.frames, [names](const SiteFrame& frame) { return frame.name >= names; });
  holder.frames.resize(std::min(holder.frames.size(), kMostSiteFrames));
  if (holder.module >= names) holder.module.reset();
  if (holder.operation >= names) holder.operation.reset();
  keep_plausible({&holder.swollen, &holder.swelling_per_step, &holder.graph_steps});
  for (Held* const held : {&holder.at_peak, &holder.at_end}) {
    keep_plausible({&held->bytes, &held->blocks, &held->birth_steps});
    keep_plausible({&held->first_step, &held->last_step}, -1);
    held->last_step = std::max(held->first_step, held->last_step);
  }
}

}  // namespace

std::string_view label_of(HolderCategory category) {
  constexpr auto kLabels = std::to_array<std::string_view>(
      {"other", "activation", "parameter", "gradient", "optimizer"});
  static_assert(kLabels.size() == kHolderCategories);
  return kLabels[static_cast<std::size_t>(category)];
}

std::string_view label_of(Phase phase) {
  constexpr auto kLabels = std::to_array<std::string_view>(
      {"other", "data", "forward", "backward", "optimizer", "evaluation", "checkpoint"});
  return kLabels[static_cast<std::size_t>(phase)];
}

void MemoryFigures::cover(const MemoryFigures& more) {
  if (more.limit != 0) limit = more.limit;
  if (more.free != 0 && (free == 0 || more.free < free)) free = more.free;
  mapped = std::max(mapped, more.mapped);
  with_workers = std::max(with_workers, more.with_workers);
  for (const GpuMemory& other : more.gpus) {
    auto own = std::ranges::find(gpus, other.device, &GpuMemory::device);
    if (own == gpus.end()) own = gpus.insert(own, other);
    for (const auto figure : {&GpuMemory::allocated, &GpuMemory::reserved, &GpuMemory::peak,
                              &GpuMemory::retries, &GpuMemory::capacity})
      (*own).*figure = std::max((*own).*figure, other.*figure);
  }
}

void MemoryFigures::mend() {
  keep_plausible({&limit, &free, &with_workers, &mapped});
  gpus.resize(std::min(gpus.size(), kMostGpus));
  for (GpuMemory& gpu : gpus)
    keep_plausible(
        {&gpu.device, &gpu.allocated, &gpu.reserved, &gpu.peak, &gpu.retries, &gpu.capacity});
}

void Memory::mend() {
  for (MemoryAccount& account : accounts) {
    keep_plausible({&account.sampled_steps, &account.step_time, &account.peak,
                    &account.most_reserved, &account.refused, &account.unused});
    keep_plausible({&account.peak_step}, -1);
    for (Holder& holder : account.holders) mend_holder(holder, names.size());
    std::ranges::stable_sort(account.levels, {}, &MemoryLevel::time);
    for (MemoryLevel& level : account.levels) {
      level.bytes.resize(kHolderCategories);
      for (std::int64_t& bytes : level.bytes) keep_plausible({&bytes});
    }
  }
}

}  // namespace tracewick::trace
