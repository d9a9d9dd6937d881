#include "analysis/view/byte_store.hpp"

#include <cstring>
#include <utility>

namespace tracewick::analysis::view {

std::uint64_t ByteStore::put(std::span<const std::byte> run) {
  const std::scoped_lock lock(putting_);
  if (used_ + run.size() > kPageBytes) turn_page();
  std::memcpy(pages_.back()->data() + used_, run.data(), run.size());
  return ((pages_.size() - 1) * kPageBytes) + std::exchange(used_, used_ + run.size());
}

void ByteStore::turn_page() {
  if (pages_.size() <= memory_pages_) {
    pages_.push_back(std::make_unique_for_overwrite<Page>());
  } else {
    if (!file_)
      file_ =
          std::make_unique<trace::ScratchFile>("hold the timeline's index, of 10 bytes an event");
    file_->write(std::span(*pages_.back()).first(used_),
                 (pages_.size() - 1 - memory_pages_) * kPageBytes);
    std::unique_ptr<Page> reused = std::move(pages_.back());
    pages_.push_back(std::move(reused));
  }
  used_ = 0;
}

const std::byte* ByteStore::get(std::uint64_t address, std::span<std::byte> buffer) const {
  if (const auto& page = pages_[address / kPageBytes]) return page->data() + (address % kPageBytes);
  file_->read(buffer, address - (memory_pages_ * kPageBytes));
  return buffer.data();
}

}  // namespace tracewick::analysis::view
