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

/// Keeps the records of allocations.hpp up to date, in constant time for each allocation. The
/// recorder does so in its file, and the readers of other tools' files in memory. The caller locks.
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
    unsigned level_shift = 0;  ///< A level stands for 2 to the power of this many allocations.
    std::int64_t level_bytes = 0;
    Entry* earlier = nullptr;
  };
  /// The rise of the size of an entry's blocks, for as long as that has not fallen.
  struct Trend {
    std::int64_t first_step = 0;
    std::int64_t first_bytes = 0;
    std::int64_t bytes = 0;
    std::int64_t sizes = 0;
  };
  struct Entry {
    HolderFigures* figures = nullptr;
    Book* book = nullptr;
    std::unique_ptr<StepCounts> blocks_by_step;  ///< Current only while it has those of several.
    /// Takes its new blocks, once those that outlive their step have proved to be plain tensors.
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

  /// These two are null if the store is full. With very many entries, new ones lose their place.
  Book* book_of(std::string_view device);
  Entry* entry_for(HolderKey key);

  void set_step(std::int64_t step) { step_ = step; }
  /// Goes on to `next_step`, once `followed_steps` have been followed in all.
  void end_step(std::int64_t next_step, std::int64_t followed_steps);
  /// Some steps were not followed, so a block's size now says nothing of its pace.
  void resume();
  /// Takes all blocks for released, and begins again at step 0.
  void forget();
  [[nodiscard]] std::int64_t step() const { return step_; }
  /// Whether one entry holds blocks from so many steps.
  [[nodiscard]] bool has_blocks_of_steps(std::int64_t steps) const;
  [[nodiscard]] std::size_t blocks() const { return blocks_.size(); }

  /// For memory that was allocated before, in blocks that are not known.
  void add_earlier(Book& book, std::int64_t bytes, Ticks time);
  static void release_earlier(Book& book, std::int64_t bytes);
  void allocate(Entry& site, std::uint64_t address, std::int64_t bytes, Ticks time);
  /// Returns the block's book, or null if it is not known. Where a block ends tells what it was.
  Book* release(std::uint64_t address, bool is_in_backward);
  /// Takes the tensors that Python holds. Unknown addresses are passed over. One that is part of a
  /// graph comes as an activation, and counts as a kept tensor once it has outlived its step.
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
  /// With `all_along` it was so at the peak too, if it lived then.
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
