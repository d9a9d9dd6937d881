#include "recorder/inheritance.hpp"

#include <sys/mman.h>

#include <utility>

namespace tracewick::recorder {

void Inheritance::take(Recording& parents) noexcept {
  file_ = &parents.file();
  char* const header = reinterpret_cast<char*>(&file_->header());
  count_offset_ = reinterpret_cast<char*>(parents.unrecorded_forks().address()) - header;
  void* const copy = mremap(header, 0, format::kHeaderBytes, MREMAP_MAYMOVE);
  header_ = copy == MAP_FAILED ? nullptr : copy;
  file_->disown();
}

void Inheritance::release_memory() noexcept {
  if (file_ != nullptr) std::exchange(file_, nullptr)->unmap();
}

void Inheritance::settle(bool is_recorded) noexcept {
  if (header_ == nullptr) return;
  auto& count = *reinterpret_cast<std::uint64_t*>(static_cast<char*>(header_) + count_offset_);
  if (!is_recorded) LossCounters::Counter(count).add();
  munmap(std::exchange(header_, nullptr), format::kHeaderBytes);
}

}  // namespace tracewick::recorder
