#include "recorder/heap_log.hpp"

#include <algorithm>
#include <mutex>
#include <ranges>

#include "recorder/thread_log.hpp"

namespace tracewick::recorder {
namespace {

constexpr std::size_t kMostHeapBlocks = 8192;
/// Costs are counted in tensor allocations, of 300 ns each. Finding a sampled block's line takes 4
/// us, which is 13 of them. An unsampled call takes 3 ns, so 100 calls count as one.
constexpr std::uint64_t kCostOfABlock = 13;
constexpr std::uint64_t kCallsForOneAllocation = 100;

/// The user's innermost function, and the line that is running in it.
format::SiteFrame own_place(const ThreadLog& log) {
  for (const StackEntry& entry : std::views::reverse(log.stack())) {
    if (entry.name == nullptr || entry.origin == format::Origin::kInherited ||
        !meaning_of(*entry.name).is_users())
      continue;
    format::SiteFrame frame{entry.name->id};
    if (const tw_interpreter* const interpreter = sampled_interpreter)
      interpreter->find_lines(log.interpreter_thread, &entry.key, &frame.line, 1);
    return frame;
  }
  return {};
}

}  // namespace

bool HeapLog::allocate(ThreadLog& log, tw_heap heap, const void* address, std::int64_t bytes,
                       std::uint64_t calls) {
  if (interest_ != TW_NEW_BLOCKS) return false;
  cost_ += kCostOfABlock + (calls / kCallsForOneAllocation);
  const format::SiteFrame place = own_place(log);
  const std::scoped_lock lock(ledger_);
  const auto* const book = ledger_->book_of(heap == TW_NUMPY_ARRAYS ? "numpy" : "python");
  if (book == nullptr || ledger_->blocks() >= kMostHeapBlocks) return false;
  auto* const entry = ledger_->entry_for({.frames = {place}, .account = book->number});
  if (entry == nullptr) return false;
  ledger_->allocate(*entry, reinterpret_cast<std::uintptr_t>(address), bytes, log.time);
  return true;
}

bool HeapLog::release(const void* address) {
  const std::scoped_lock lock(ledger_);
  return ledger_->release(reinterpret_cast<std::uintptr_t>(address), false) != nullptr;
}

void HeapLog::note_kept_graph(format::NameId function, format::NameId variable,
                              std::int64_t steps) {
  const std::scoped_lock lock(ledger_);
  const auto* const book = ledger_->book_of("python");
  if (book == nullptr) return;
  const format::HolderKey key{
      .frames = {{{function}}}, .operation = variable, .account = book->number};
  if (const auto* const entry = ledger_->entry_for(key)) entry->figures->graph_steps = steps;
}

void HeapLog::set_sampling(bool on) {
  if (!on && interest_ == TW_NO_BLOCKS) return;
  std::unique_lock lock(ledger_);
  const tw_heap_interest afterwards = ledger_->blocks() == 0 ? TW_NO_BLOCKS : TW_RELEASES;
  const tw_heap_interest wanted = on ? TW_NEW_BLOCKS : afterwards;
  lock.unlock();
  const tw_heap_switch tell = heap_switch;
  if (interest_.exchange(wanted) != wanted && tell != nullptr) tell();
}

}  // namespace tracewick::recorder
