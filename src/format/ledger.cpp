#include "format/ledger.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace tracewick::format {
namespace {

/// About 2 MiB of records.
constexpr std::size_t kMostPlacedEntries = 16384;
/// Blocks count as growing after this many rising sizes. Six random sizes rise 1 time in 720.
constexpr std::int64_t kSizesOfASwelling = 6;

/// Saves what the entry held at the latest peak, before its first change since that peak.
HolderFigures& ready_to_change(Ledger::Entry& entry) {
  HolderFigures& figures = *entry.figures;
  if (const std::uint64_t serial = entry.book->figures->peak_serial;
      figures.peak_serial != serial) {
    figures.at_peak = figures.now;
    __atomic_store_n(&figures.peak_serial, serial, __ATOMIC_RELEASE);
  }
  return figures;
}

void change_bytes(Ledger::Entry& entry, std::int64_t bytes) {
  HolderFigures& figures = ready_to_change(entry);
  figures.now.bytes += bytes;
  entry.book->bytes += bytes;
  entry.book->by_category[static_cast<std::size_t>(figures.key.category)] += bytes;
}

using StepCounts = Ledger::StepCounts;

auto position_of(StepCounts& steps, std::int64_t step) {
  if (steps.back().first <= step) return steps.end() - (steps.back().first == step ? 1 : 0);
  return std::ranges::lower_bound(steps, std::pair(step, 0U));
}

void store_steps(const StepCounts& steps, Held& held) {
  held.birth_steps = static_cast<std::uint32_t>(steps.size());
  held.first_step = steps.front().first;
  held.last_step = steps.back().first;
}

std::int64_t total_of(const MemoryLevel& level) {
  return std::reduce(level.bytes.begin(), level.bytes.end());
}

void merge_levels(std::span<MemoryLevel> levels) {
  const std::size_t half = levels.size() / 2;
  for (std::size_t at = 0; at < half; ++at)
    levels[at] = std::ranges::max(levels[2 * at], levels[(2 * at) + 1], {}, total_of);
  std::ranges::fill(levels.subspan(half), MemoryLevel{});
}

}  // namespace

Ledger::Book* Ledger::book_of(std::string_view device) {
  for (Book& book : books_) {
    if (book.figures->device.view() == device) return &book;
  }
  const auto number = first_account_ + static_cast<std::uint32_t>(books_.size());
  AccountFigures* const figures = books_.size() < kMostBooks ? store_.new_account(number) : nullptr;
  if (figures == nullptr) return nullptr;
  figures->device.assign(device);
  return &books_.emplace_back(Book{.number = number, .figures = figures});
}

Ledger::Entry* Ledger::entry_for(HolderKey key) {
  auto found = entries_.find(key);
  if (found == entries_.end() && entries_.size() >= kMostPlacedEntries) {
    key.frames = {};
    key.module = key.operation = 0;
    found = entries_.find(key);
  }
  if (found != entries_.end()) return &found->second;
  HolderFigures* const figures = store_.new_holder();
  if (figures == nullptr) return nullptr;
  figures->key = key;
  return &(entries_[key] = {.figures = figures, .book = &books_[key.account - first_account_]});
}

void Ledger::end_step(std::int64_t next_step, std::int64_t followed_steps) {
  for (auto& [key, entry] : entries_) follow_trend(entry);
  for (const Book& book : books_) book.figures->followed_steps = followed_steps;
  step_ = next_step;
}

void Ledger::follow_trend(Entry& entry) const {
  const Held& held = entry.figures->now;
  Trend& trend = entry.trend;
  const std::int64_t bytes = held.blocks == 0 ? trend.bytes : held.bytes / held.blocks;
  if (bytes == trend.bytes) return;
  if (bytes < trend.bytes) entry.figures->swelling = {};
  if (bytes < trend.bytes || trend.sizes == 0) trend = {step_, bytes};
  trend.bytes = bytes;
  if (++trend.sizes < kSizesOfASwelling || step_ <= trend.first_step) return;
  entry.figures->swelling = {bytes, (bytes - trend.first_bytes) / (step_ - trend.first_step)};
}

void Ledger::resume() {
  step_ = std::max<std::int64_t>(0, step_);
  for (auto& [key, entry] : entries_) entry.trend.sizes = 0;
}

void Ledger::forget() {
  for (const auto& [address, block] : blocks_) remove(*block.entry, block);
  blocks_.clear();
  for (auto& [key, entry] : entries_) {
    entry.trend = {};
    entry.figures->swelling = {};
  }
  for (Book& book : books_) {
    book.figures->peak_serial = ++book.allocations;
    book.figures->peak_bytes = book.figures->followed_steps = 0;
  }
  step_ = 0;
}

void Ledger::add(Entry& entry, const Block& block) {
  change_bytes(entry, block.bytes);
  Held& held = entry.figures->now;
  if (held.blocks++ == 0) {
    held.birth_steps = 1;
    held.first_step = held.last_step = block.step;
  }
  if (held.birth_steps == 1 && held.first_step == block.step) return;
  if (!entry.blocks_by_step) entry.blocks_by_step = std::make_unique<StepCounts>();
  StepCounts& steps = *entry.blocks_by_step;
  if (held.birth_steps == 1) steps.assign(1, {held.first_step, held.blocks - 1});
  const auto at = position_of(steps, block.step);
  at != steps.end() && at->first == block.step ? void(++at->second)
                                               : void(steps.emplace(at, block.step, 1));
  store_steps(steps, held);
}

void Ledger::remove(Entry& entry, const Block& block) {
  change_bytes(entry, -block.bytes);
  Held& held = entry.figures->now;
  if (--held.blocks == 0) held.birth_steps = 0;
  if (held.birth_steps <= 1) return;
  StepCounts& steps = *entry.blocks_by_step;
  const auto at = position_of(steps, block.step);
  if (--at->second == 0) steps.erase(at);
  store_steps(steps, held);
}

void Ledger::note_rise(Book& book, std::uint8_t phase, Ticks time) const {
  AccountFigures& figures = *book.figures;
  const std::uint64_t position = book.allocations++;
  if (book.bytes > figures.peak_bytes) {
    figures.peak_serial = book.allocations;
    figures.peak_bytes = book.bytes;
    figures.peak_time = time;
    figures.peak_step = step_;
    figures.peak_phase = phase;
  }
  if (position >> book.level_shift >= figures.levels.size()) {
    merge_levels(figures.levels);
    ++book.level_shift;
  }
  MemoryLevel& level = figures.levels[position >> book.level_shift];
  if (level.time != 0 && book.bytes <= book.level_bytes) return;
  level = {std::max<Ticks>(time, 1), book.by_category};
  book.level_bytes = book.bytes;
}

void Ledger::add_earlier(Book& book, std::int64_t bytes, Ticks time) {
  book.earlier = entry_for({.account = book.number, .is_earlier = 1});
  if (book.earlier == nullptr || bytes <= 0) return;
  change_bytes(*book.earlier, bytes);
  note_rise(book, 0, time);
}

void Ledger::release_earlier(Book& book, std::int64_t bytes) {
  if (book.earlier != nullptr)
    change_bytes(*book.earlier,
                 -std::clamp<std::int64_t>(bytes, 0, book.earlier->figures->now.bytes));
}

void Ledger::allocate(Entry& site, std::uint64_t address, std::int64_t bytes, Ticks time) {
  Entry& entry = site.successor != nullptr ? *site.successor : site;
  const auto [found, is_new] = blocks_.try_emplace(address);
  Block& block = found->second;
  if (!is_new) remove(*block.entry, block);  // Its release went unseen.
  block = {&entry, bytes, step_, entry.book->allocations + 1};
  add(entry, block);
  note_rise(*entry.book, entry.figures->key.phase, time);
}

void Ledger::move(Block& block, HolderCategory category, bool all_along) {
  Entry& from = *block.entry;
  HolderKey key = from.figures->key;
  if (std::exchange(key.category, category) == category) return;
  Entry* const to = entry_for(key);
  if (to == nullptr) return;
  remove(from, block);
  add(*to, block);
  block.entry = to;
  if (!all_along || block.serial > from.book->figures->peak_serial) return;
  Held& before = from.figures->at_peak;
  // An earlier change of its category may not have reached back to the peak.
  if (before.blocks == 0 || before.bytes < block.bytes) return;
  before.bytes -= block.bytes;
  --before.blocks;
  Held& after = to->figures->at_peak;
  if (after.blocks++ == 0) after = {.blocks = 1, .first_step = block.step, .last_step = block.step};
  after.bytes += block.bytes;
  after.first_step = std::min(after.first_step, block.step);
  after.last_step = std::max(after.last_step, block.step);
}

Ledger::Book* Ledger::release(std::uint64_t address, bool is_in_backward) {
  using enum HolderCategory;
  const auto found = blocks_.find(address);
  if (found == blocks_.end()) return nullptr;
  Block& block = found->second;
  Book* const book = block.entry->book;
  // Reclassifying a released block matters only if it was alive at the peak.
  if (block.serial <= book->figures->peak_serial) {
    const HolderCategory category = block.entry->figures->key.category;
    const bool was_temporary = (category == kGradient && is_in_backward) ||
                               (category == kOptimizer && block.step == step_);
    if (was_temporary) move(block, kOther, true);
    if (category == kOther && is_in_backward) move(block, kActivation, true);
  }
  remove(*block.entry, block);
  blocks_.erase(found);
  return book;
}

bool Ledger::has_blocks_of_steps(std::int64_t steps) const {
  return std::ranges::any_of(entries_, [steps](const auto& pair) {
    return pair.second.figures->now.birth_steps >= steps;
  });
}

void Ledger::classify(std::span<const Use> uses) {
  using enum HolderCategory;
  std::set<std::pair<Entry*, Entry*>> detached;
  for (const auto& [address, category] : uses) {
    const auto found = blocks_.find(address);
    if (found == blocks_.end()) continue;
    Block& block = found->second;
    Entry* const from = block.entry;
    const bool is_old = block.step < step_ - 1;
    if (category == kActivation && (!is_old || from->figures->key.category != kActivation))
      continue;
    const bool is_plain = category == kOther || category == kActivation;
    move(block, is_plain ? kOther : category, !is_plain);
    if (is_plain && is_old && from->figures->key.category == kActivation)
      detached.emplace(from, block.entry);
  }
  for (const auto& [from, to] : detached) {
    const Held& left = from->figures->now;
    if (from != to && (left.blocks == 0 || left.first_step >= step_ - 1)) from->successor = to;
  }
}

}  // namespace tracewick::format
