#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <tuple>
#include <vector>

#include "format/retention.hpp"
#include "recorder/chunk_fold.hpp"
#include "recorder/history.hpp"

namespace tracewick::recorder {

/// What is kept of the chunks that are overwritten: sums by name, for the whole run and for each
/// row of the history. The caller locks.
class Totals final : ChunkFold::Pieces {
 public:
  /// Returns a new chunk for the totals, or null. The argument is how many they have so far.
  using NewChunk = std::function<format::Chunk*(std::size_t)>;

  Totals(History& history, const DefinedNames& names, const CostMeter& costs)
      : history_(history), names_(names), costs_(costs) {}

  /// Sums up a chunk without changing the stored totals. This is the slow half of the work.
  void read(const format::Chunk& chunk, Ticks sealed_at);
  /// Adds what was read. Returns the number of calls for whose names there was no room.
  std::uint64_t store(const NewChunk& new_chunk);

 private:
  /// Sums for some of the names.
  class Sums {
   public:
    format::NameTotals& operator[](format::NameId id);
    void add(format::NameId id, const format::NameTotals& more);
    [[nodiscard]] const std::vector<format::NameId>& names() const { return used_; }
    void clear();

   private:
    std::vector<format::NameTotals> by_name_;
    std::vector<bool> is_used_;
    std::vector<format::NameId> used_;
  };

  /// The sums of all names in the row whose events are being overwritten. The row itself holds only
  /// the costliest names.
  struct RowSums {
    std::tuple<std::uint32_t, std::int64_t, std::int64_t> row;
    Sums sums;
  };

  double price_of(format::NameId name) override;
  Ticks cut_after(Ticks time) override;
  void take(std::uint32_t tid, Ticks start, std::span<const ChunkFold::Share> shares) override;
  void take_in_row(std::int64_t time, std::span<const ChunkFold::Share> shares);
  void finish_step();
  void read_device(const format::Chunk& chunk);
  void take_kernels(std::int64_t time);
  trace::Meaning meaning(format::NameId id);
  format::NameTotals* entry(std::size_t table, format::NameId id, const NewChunk& new_chunk);

  History& history_;
  const DefinedNames& names_;
  const CostMeter& costs_;
  std::vector<tw_name*> known_;  // By id. It spares the lock of `names_`.
  ChunkFold fold_;
  bool has_folded_ = false;
  Sums in_steps_;
  Sums on_device_;
  RowSums host_row_;
  RowSums device_row_;
  Sums kernels_in_row_;

  // Sums from after the last step's end. They wait until another step ends, which may never happen.
  Sums unfinished_on_loop_;
  Sums unfinished_elsewhere_;
  Ticks unfinished_from_ = 0;

  std::array<std::vector<format::TotalsInChunk*>, 4> tables_;
  std::size_t chunks_ = 0;
};

}  // namespace tracewick::recorder
