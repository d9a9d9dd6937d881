#include "sources/cuda/stall_watch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <unordered_map>

#include "sources/cuda/records.hpp"

namespace tracewick::cuda {
namespace {

/// One more flush.
constexpr std::chrono::milliseconds kTimeToPreview{50};
constexpr std::chrono::seconds kTimeToForce{5};

/// Reads the names in records that CUPTI has not handed over, where a bad pointer must not crash.
class CheckedNames {
 public:
  CheckedNames() = default;
  CheckedNames(const CheckedNames&) = delete;
  CheckedNames& operator=(const CheckedNames&) = delete;
  ~CheckedNames() {
    if (memory_ >= 0) close(memory_);
  }

  /// Null if it cannot be read.
  const char* operator[](const char* address) {
    constexpr size_t kLongestName = 12'000;
    const auto [entry, added] = copies_.try_emplace(address);
    if (added) {
      std::string text(kLongestName, '\0');
      if (pread(memory_, text.data(), text.size(), std::bit_cast<off_t>(address)) > 0)
        entry->second.assign(text, 0, text.find('\0'));
    }
    return entry->second.empty() ? nullptr : entry->second.c_str();
  }

 private:
  const int memory_ = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  std::unordered_map<const char*, std::string> copies_;
};

/// Its correlation id, if it is work without an end.
std::optional<uint32_t> unfinished_link(const Kind* record) {
  const auto unless_ended = [](uint64_t end, uint32_t link) {
    return end == 0 ? std::optional(link) : std::nullopt;
  };
  if (*record == Kind::kKernel) {
    const auto* const kernel = reinterpret_cast<const KernelRecord*>(record);
    return unless_ended(kernel->end, kernel->correlation);
  }
  if (*record == Kind::kPeerCopy) {
    const auto* const copy = reinterpret_cast<const PeerCopyRecord*>(record);
    return unless_ended(copy->transfer.end, copy->correlation);
  }
  if (*record != Kind::kCopy && *record != Kind::kMemset) return std::nullopt;
  const auto* const transfer = reinterpret_cast<const Transfer*>(record);
  return unless_ended(transfer->end, transfer->correlation);
}

}  // namespace

bool StallWatch::look() {
  const std::vector<uint64_t> withheld = loans();
  const uint64_t oldest = withheld.empty() ? 0 : withheld.front();
  const uint64_t kernels = sink_.kernels();
  const bool holds_same = std::exchange(oldest_loan_, oldest) == oldest;
  if (std::exchange(delivered_kernels_, kernels) != kernels || !holds_same || oldest == 0) {
    restart();
    return false;
  }
  const Progress now = progress_in(withheld);
  // Complete records are no stall. They may even have gone to a profiler that has displaced us.
  const bool may_be_stalled = now.oldest_unfinished != 0 || !now.shows_records;
  if (std::exchange(progress_, now) != now || !may_be_stalled) {
    restart();
    return false;
  }
  const Clock::duration length = Clock::now() - since_;
  if (length >= kTimeToPreview && !std::exchange(is_previewed_, true)) preview(withheld);
  return length >= kTimeToForce;
}

void StallWatch::ignore_loans() {
  if (const std::vector<uint64_t> all = loans(); !all.empty()) last_ignored_ = all.back();
  is_previewed_ = false;
}

void StallWatch::restart() {
  since_ = Clock::now();
  if (std::exchange(is_previewed_, false)) sink_.end_preview();
}

std::vector<uint64_t> StallWatch::loans() {
  std::vector<uint64_t> all = pool_.loans();
  std::erase_if(all, [this](uint64_t loan) { return loan <= last_ignored_; });
  return all;
}

/// With room behind it, so that no record can reach beyond the copy.
std::span<uint8_t> StallWatch::copy_of(uint64_t loan) {
  pool_.copy_of(loan, copy_);
  const size_t bytes = copy_.size() * sizeof copy_[0];
  copy_.resize(copy_.size() + (sizeof(KernelRecord) / sizeof copy_[0]));
  return {reinterpret_cast<uint8_t*>(copy_.data()), bytes};
}

StallWatch::Progress StallWatch::progress_in(std::span<const uint64_t> withheld) {
  Progress progress;
  for (const uint64_t loan : withheld) {
    for_each_record(cupti_, copy_of(loan), [&progress](const Kind* record) {
      const std::optional<uint32_t> link = unfinished_link(record);
      progress.shows_records = true;
      if (link && progress.oldest_unfinished == 0) progress.oldest_unfinished = uint64_t{*link} + 1;
      if (*record != Kind::kKernel) return;
      ++progress.kernels;
      if (!link) ++progress.finished_kernels;
    });
  }
  return progress;
}

void StallWatch::preview(std::span<const uint64_t> withheld) {
  CheckedNames names;
  bool has_names = true;
  sink_.preview([&] {
    for (const uint64_t loan : withheld) {
      const std::span<uint8_t> records = copy_of(loan);
      for_each_record(cupti_, records, [&](Kind* record) {
        if (*record != Kind::kKernel) return;
        const char*& name = reinterpret_cast<KernelRecord*>(record)->name;
        name = names[name];
        has_names = has_names && name != nullptr;
      });
      // Without its name, a kernel that waits for other ranks would pass for the culprit.
      if (has_names) decoder_.decode(records, sink_);
    }
  });
  if (!has_names) sink_.end_preview();
}

}  // namespace tracewick::cuda
