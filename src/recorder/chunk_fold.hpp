#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "format/retention.hpp"

namespace tracewick::recorder {

/// Sums up a chunk of events by name, by the same rules as the report. Each segment opens with
/// its stack, so chunks may come in any order.
class ChunkFold {
 public:
  struct Share {
    format::NameId name;
    format::NameTotals totals;
  };

  /// Receives the sums in pieces. Each piece covers one thread between two cuts in time.
  class Pieces {
   public:
    Pieces() = default;
    Pieces(const Pieces&) = delete;
    Pieces& operator=(const Pieces&) = delete;
    virtual ~Pieces() = default;

    /// The cost of recording one slice of this name, in ticks.
    virtual double price_of(format::NameId name) = 0;
    virtual format::Ticks cut_after(format::Ticks time) = 0;
    virtual void take(std::uint32_t tid, format::Ticks start, std::span<const Share> shares) = 0;
  };

  /// Forgets the last chunk's sums. No event of the chunk is later than `end`.
  void fold(const format::Chunk& chunk, format::Ticks end, Pieces& pieces);

  [[nodiscard]] std::span<const format::NameId> names() const { return touched_; }
  [[nodiscard]] const format::NameTotals& of(format::NameId id) const {
    return by_name_[id]->totals;
  }
  /// The part of `of(id)` that was recording overhead.
  [[nodiscard]] format::NameTotals cost_of(format::NameId id) const;

 private:
  /// Costs are in fixed point, with this many units per tick.
  static constexpr format::Ticks kCostScale = 256;

  struct Sum {
    /// While the name has an open call, `total` is short by the time at which the first began.
    format::NameTotals totals{};
    std::uint32_t depth = 0;
    std::uint32_t half_price = 0;  ///< One half lies within a slice, and one in its caller.
    format::Ticks total_cost = 0;
    format::Ticks cost_of_callees = 0;
    format::NameTotals in_pieces{};
  };
  struct Frame {
    Sum* sum;
    format::Ticks callers_self;  ///< The self time that the frame below had gathered.
    bool counts;                 ///< False for a resumed call.
  };
  template <bool kWatchesForCuts>
  class Walker;
  template <bool kWatchesForCuts>
  void walk(const format::Chunk& chunk);

  Sum& touch(format::NameId name);
  /// Hands over the sums since the last piece, and returns the time of the next cut.
  format::Ticks end_piece(format::Ticks time);

  std::vector<format::NameId> touched_;
  std::deque<Sum> sums_;       ///< In the order of `touched_`, and then spare ones.
  std::vector<Sum*> by_name_;  ///< Null for a name that is not touched.
  /// The sums of the calls that a forked child found running.
  std::unordered_map<format::NameId, Sum> inherited_;
  Sum outside_;                ///< The sentinel frame's sum.
  std::vector<Frame> frames_;  ///< The first is a sentinel.
  std::unordered_map<std::uint64_t, Sum*> ranges_;
  Pieces* pieces_ = nullptr;
  std::uint32_t tid_ = 0;
  format::Ticks piece_start_ = 0;
  format::Ticks cut_ = ~format::Ticks{0};
  std::vector<Share> shares_;
};

}  // namespace tracewick::recorder
