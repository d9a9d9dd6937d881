#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>
#include <unordered_map>

#include "format/allocations.hpp"

namespace tracewick::format {

/// Keeps the records of allocations.hpp up to date, in constant time per allocation. The recorder
/// keeps them in its file, and readers of other tools' files keep them in memory. The caller locks.
class Ledger {
 public:
  /// Gives zeroed records that never move, or null once it has no more room.
  class Store {
   public:
    Store() = default;
    Store(const Store&) = delete;
    Store& operator=(const Store&) = delete;
    virtual ~Store() = default;

    virtual AccountFigures* new_account(std::uint32_t number) = 0;
    virtual HolderFigures* new_holder() = 0;
  };

  using StepCounts = std::deque<std::pair<std::int64_t, std::uint32_t>>;
  struct Entry;
  struct Book {
    std::uint32_t number = 0;
    AccountFigures* figures = nullptr;
    std::int64_t bytes = 0;
    decltype(MemoryLevel::bytes) by_category{};
    std::uint64_t allocations = 0;
    unsigned level_shift = 0;  ///< Each `MemoryLevel` covers `1 << level_shift` allocations.
    std::int64_t level_bytes = 0;
    Entry* earlier = nullptr;
  };
  /// How the mean size of an entry's blocks has risen since it last fell.
  struct Trend {
    std::int64_t first_step = 0;
    std::int64_t first_bytes = 0;
    std::int64_t bytes = 0;
    std::int64_t sizes = 0;
  };
  struct Entry {
    HolderFigures* figures = nullptr;
    Book* book = nullptr;
    /// Valid only while the blocks span several steps.
    std::unique_ptr<StepCounts> blocks_by_step;
    /// The entry that receives this site's new blocks, once the site's "activations" have outlived
    /// their step and so proved to be plain tensors.
    Entry* successor = nullptr;
    Trend trend;
  };

  static constexpr std::uint32_t kMostBooks = 64;

  struct Use {
    std::uint64_t address;
    HolderCategory category;
  };

  explicit Ledger(Store& store, std::uint32_t first_account = 0)
      : store_(store), first_account_(first_account) {}

  /// These two return null if the store is full. Past a limit, new entries lose their call site.
  Book* book_of(std::string_view device);
  Entry* entry_for(HolderKey key);

  void set_step(std::int64_t step) { step_ = step; }
  /// Goes on to `next_step`, once `followed_steps` have been followed in all.
  void end_step(std::int64_t next_step, std::int64_t followed_steps);
  /// Call after some steps were not followed. It restarts each trend, whose rate would be wrong.
  void resume();
  /// Treats all blocks as released, and begins again at step 0.
  void forget();
  [[nodiscard]] std::int64_t step() const { return step_; }
  /// Whether any one entry holds blocks from at least `steps` different steps.
  [[nodiscard]] bool has_blocks_of_steps(std::int64_t steps) const;
  [[nodiscard]] std::size_t blocks() const { return blocks_.size(); }

  /// These two account for memory allocated before tracking began, whose blocks are unknown.
  void add_earlier(Book& book, std::int64_t bytes, Ticks time);
  static void release_earlier(Book& book, std::int64_t bytes);
  void allocate(Entry& site, std::uint64_t address, std::int64_t bytes, Ticks time);
  /// Returns the block's book, or null if the block is unknown. A release can change the category:
  /// a plain block that is freed in a backward pass was an activation.
  Book* release(std::uint64_t address, bool is_in_backward);
  /// Sets the categories of the tensors that Python holds, and skips unknown addresses. A tensor in
  /// an autograd graph is given as an activation, and counts as kept once it has outlived its step.
  void classify(std::span<const Use> uses);

 private:
  struct Block {
    Entry* entry = nullptr;
    std::int64_t bytes = 0;
    std::int64_t step = 0;
    std::uint64_t serial = 0;
  };

  static void add(Entry& entry, const Block& block);
  static void remove(Entry& entry, const Block& block);
  /// Changes a block's category. With `all_along`, the figures at the peak change too.
  void move(Block& block, HolderCategory category, bool all_along);
  void note_rise(Book& book, std::uint8_t phase, Ticks time) const;

  void follow_trend(Entry& entry) const;

  Store& store_;
  std::uint32_t first_account_;
  std::int64_t step_ = -1;
  std::deque<Book> books_;
  std::map<HolderKey, Entry> entries_;
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::unordered_map<std::uint64_t, Block> blocks_{&pool_};
};

}  // namespace tracewick::format
