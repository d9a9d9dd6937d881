#include "recorder/allocation_log.hpp"

#include <bit>
#include <mutex>
#include <string>
#include <utility>

#include "recorder/stack_viewer.hpp"
#include "recorder/thread_log.hpp"
#include "trace/allocation_site.hpp"

namespace tracewick::recorder {
namespace {

using format::Ledger;

static_assert(TW_USE_OPTIMIZER == static_cast<int>(format::HolderCategory::kOptimizer) &&
              TW_USE_OPTIMIZER == static_cast<int>(trace::HolderCategory::kOptimizer));

constexpr std::size_t kKnownSites = 1U << 15U;
/// Sampling stops taking new blocks here, which bounds its memory to a few megabytes.
constexpr std::size_t kMostSampledBlocks = 100'000;
constexpr std::int64_t kStepsInAPile = 5;

/// Whether the thread's outermost operator has added to autograd's graph.
bool is_in_graph(const tw_allocation& block, ThreadLog& log) {
  const Ticks start = log.operator_start();
  if (std::exchange(log.graph_nodes, block.graph_nodes) != block.graph_nodes)
    log.graph_operator_start = start;
  return start != 0 && start == log.graph_operator_start &&
         (block.has_gradients_on || !block.is_in_backward);
}

/// Charges the budget twice this object's lifetime: once for the log's work, once for the source's.
class Charge {
 public:
  explicit Charge(ThreadLog& log)
      : log_(log), start_(log.recording().settings().budget > 0 ? read_ticks() : 0) {}
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() {
    if (start_ != 0) log_.charge_detail(2 * (read_ticks() - start_));
  }

 private:
  ThreadLog& log_;
  Ticks start_;
};

std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {
  const auto product = static_cast<__uint128_t>(hash ^ value) * 0x9E3779B97F4A7C15;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
}

}  // namespace

Ledger::Book* AllocationLog::book_of(std::int32_t gpu) {
  Ledger::Book* const book = ledger_->book_of(gpu < 0 ? "cpu" : "cuda:" + std::to_string(gpu));
  // Only the CPU's figures can be relative: a GPU's source reports earlier allocations.
  if (book != nullptr)
    book->figures->is_relative = gpu < 0 && epoch_with_every_tensor != tw_epoch() ? 1 : 0;
  return book;
}

Ledger::Entry* AllocationLog::find_entry(ThreadLog& log, const tw_allocation& block,
                                         bool joins_graph) {
  const Ledger::Book* const book = book_of(block.gpu);
  if (book == nullptr) return nullptr;
  const std::span<const StackEntry> stack = log.stack();
  trace::AllocationSite site;
  for (std::size_t at = 0; at < stack.size(); ++at) {
    tw_name* const name = stack[at].name;
    if (name != nullptr && stack[at].origin != format::Origin::kInherited)
      site.add(at, facts_of_name(*name), meaning_of(*name).role);
  }
  if (joins_graph) site.enter(trace::Context::kFunctional);
  if (block.is_in_backward) site.enter(trace::Context::kBackward);
  const trace::Phase phase = site.phase(block.has_gradients_on);
  const auto id_at = [&stack](std::optional<std::size_t> at) {
    return at ? stack[*at].name->id.load() : format::kUnnamed;
  };
  format::HolderKey key{
      .module = id_at(site.module()),
      .operation = id_at(site.operation()),
      .account = book->number,
      .category = static_cast<format::HolderCategory>(first_category(phase, joins_graph)),
      .phase = static_cast<std::uint8_t>(phase)};

  const std::span<const std::size_t> users = site.users();
  std::array<const void*, trace::kMostSiteFrames> keys{};
  std::array<std::uint32_t, trace::kMostSiteFrames> lines{};
  for (std::size_t at = 0; at < users.size(); ++at)
    keys[users.size() - 1 - at] = stack[users[at]].key;
  if (const tw_interpreter* const interpreter = sampled_interpreter)
    interpreter->find_lines(log.interpreter_thread, keys.data(), lines.data(), users.size());
  for (std::size_t at = 0; at < users.size(); ++at)
    key.frames[at] = {id_at(users[at]), lines[users.size() - 1 - at]};
  return ledger_->entry_for(key);
}

bool AllocationLog::allocate(ThreadLog& log, const tw_allocation& block) {
  const bool follows_all = follows_all_allocations.load(std::memory_order_relaxed);
  if (follows_all ? is_closed_.load(std::memory_order_relaxed)
                  : !is_sampling_.load(std::memory_order_relaxed))
    return false;
  const Charge charge(log);
  std::uint64_t hash = 0;
  for (const StackEntry& entry : log.stack())
    hash = std::rotl(hash, 7) + reinterpret_cast<std::uintptr_t>(entry.name);
  const bool joins_graph = is_in_graph(block, log);
  const tw_interpreter* const interpreter = sampled_interpreter;
  hash = mixed(mixed(hash, 0),
               !log.stack().empty() && interpreter != nullptr ? interpreter->own_position() : 0);
  hash = mixed(hash, (static_cast<std::uint64_t>(block.gpu) << 3U) | (joins_graph ? 4U : 0U) |
                         (block.has_gradients_on ? 2U : 0U) | (block.is_in_backward ? 1U : 0U));

  std::unique_lock lock(ledger_);
  if (!follows_all && ledger_->blocks() >= kMostSampledBlocks) return false;
  if (sites_.empty()) sites_.resize(kKnownSites);
  KnownSite* site = &sites_[hash % kKnownSites];
  if (site->entry != nullptr && site->hash != hash) site = &sites_[(hash >> 32U) % kKnownSites];
  if (site->entry == nullptr || site->hash != hash)
    *site = {hash, find_entry(log, block, joins_graph)};
  if (site->entry == nullptr) {
    losses_.of("no_space").add();
    return false;
  }
  if (!follows_all) ++allocations_;
  ledger_->allocate(*site->entry, block.address, block.bytes, log.time);
  const std::int64_t bytes = site->entry->book->bytes;
  lock.unlock();
  if (follows_all && block.gpu < 0) write_counter(log, bytes);
  return true;
}

void AllocationLog::release(ThreadLog& log, const tw_allocation& block) {
  const bool follows_all = follows_all_allocations.load(std::memory_order_relaxed);
  if (is_closed_.load(std::memory_order_relaxed)) return;
  const Charge charge(log);
  std::unique_lock lock(ledger_);
  const Ledger::Book* const book = ledger_->release(block.address, block.is_in_backward);
  if (!follows_all) return;
  if (book != nullptr && block.gpu < 0) {
    const std::int64_t bytes = book->bytes;
    lock.unlock();
    write_counter(log, bytes);
  } else if (Ledger::Book* const own =
                 book == nullptr && block.gpu >= 0 ? book_of(block.gpu) : nullptr) {
    Ledger::release_earlier(*own, block.bytes);
  }
}

void AllocationLog::write_counter(ThreadLog& log, std::int64_t bytes) {
  const bool is_whole = epoch_with_every_tensor == log.recording().epoch();
  if (counter_.load(std::memory_order_acquire) == nullptr) {
    const std::string_view text = is_whole ? "memory allocated (cpu)" : "memory growth (cpu)";
    counter_ = tw_intern(TW_COUNTER, as_text(text), {}, 0);
  }
  log.count_memory(*counter_.load(std::memory_order_acquire), bytes);
  if (is_whole) log.recording().history().note_allocated(bytes);
}

void AllocationLog::add_earlier(std::int32_t gpu, std::int64_t bytes) {
  const std::scoped_lock lock(ledger_);
  Ledger::Book* const book = follows_all_allocations ? book_of(gpu) : nullptr;
  if (book != nullptr) ledger_->add_earlier(*book, bytes, read_ticks());
}

void AllocationLog::note_loop_start() {
  const std::scoped_lock lock(ledger_);
  ledger_->set_step(std::max<std::int64_t>(0, ledger_->step()));
}

void AllocationLog::end_step(std::int64_t number) {
  const std::scoped_lock lock(ledger_);
  ledger_->end_step(number + 1, ++whole_steps_);
}

void AllocationLog::close() {
  is_closed_ = true;
  losses_.of("memory_cut_short").add();
  for (const auto& source : allocation_switches) {
    if (const tw_allocation_switch turn = source) turn(false);
  }
}

void AllocationLog::set_sampling(bool on) {
  if (is_sampling_.exchange(on) == on) return;
  for (const auto& source : allocation_switches) {
    if (const tw_allocation_switch turn = source) turn(on);
  }
}

std::int64_t AllocationLog::followed_steps() {
  if (follows_all_allocations) return is_closed_ ? -1 : whole_steps_.load();
  if (!is_sampling_) return -1;
  const std::scoped_lock lock(ledger_);
  return ledger_->has_blocks_of_steps(kStepsInAPile) ? ledger_->step() : -1;
}

void AllocationLog::classify(std::span<const tw_block_use> uses) {
  std::vector<Ledger::Use> all;
  all.reserve(uses.size());
  for (const tw_block_use& one : uses)
    all.push_back({one.address, static_cast<format::HolderCategory>(one.use)});
  const std::scoped_lock lock(ledger_);
  ledger_->classify(all);
}

}  // namespace tracewick::recorder
