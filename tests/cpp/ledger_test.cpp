#include "format/ledger.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "readers/memory/replay.hpp"

namespace tracewick {
namespace {

struct Block {
  std::uint32_t line;
  std::int64_t bytes;
  std::int64_t step;
};
/// By line: the bytes, the number of birth steps, and the first and last of those.
using Sums = std::map<std::uint32_t, std::array<std::int64_t, 4>>;

Sums sums_of(const std::map<std::uint64_t, Block>& blocks) {
  std::map<std::uint32_t, std::set<std::int64_t>> steps;
  Sums sums;
  for (const auto& [address, block] : blocks) {
    std::set<std::int64_t>& own = steps[block.line];
    own.insert(block.step);
    sums[block.line] = {sums[block.line][0] + block.bytes, std::ssize(own), *own.begin(),
                        *own.rbegin()};
  }
  return sums;
}

Sums sums_of(const trace::MemoryAccount& account, trace::Held trace::Holder::* moment) {
  Sums sums;
  for (const trace::Holder& holder : account.holders) {
    const trace::Held& held = holder.*moment;
    if (held.bytes != 0)
      sums[holder.frames[0].line] = {held.bytes, held.birth_steps, held.first_step, held.last_step};
  }
  return sums;
}

TEST(Ledger, AgreesWithACopyOfAllBlocksAtThePeakAndTheEnd) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    std::mt19937 luck(seed);
    trace::Names names;
    const format::NameId function = names.intern({trace::Category::kFunction, "f", "job.py"}) + 1;
    readers::memory::Replay replay;
    format::Ledger& ledger = replay.ledger;
    ledger.book_of("cpu");
    std::map<std::uint64_t, Block> living;
    std::map<std::uint64_t, Block> at_peak;
    std::int64_t bytes = 0;
    std::int64_t peak = 0;
    for (unsigned turn = 1; turn < 3000; ++turn) {
      ledger.set_step(turn / (10 + (10 * seed)));
      const std::uint64_t address = luck() % 60;
      if (const auto found = living.extract(address)) {
        bytes -= found.mapped().bytes;
        ASSERT_NE(ledger.release(address, false), nullptr);
        continue;
      }
      const Block block =
          living[address] = {static_cast<std::uint32_t>(luck() % 8),
                             static_cast<std::int64_t>(1 + (luck() % 1000)), ledger.step()};
      ledger.allocate(*ledger.entry_for({.frames = {{{function, block.line}}}}), address,
                      block.bytes, turn);
      bytes += block.bytes;
      if (bytes > peak) std::tie(peak, at_peak) = std::pair(bytes, living);
    }
    const trace::MemoryAccount account = replay.resolve(names).accounts.at(0);
    EXPECT_EQ(account.peak, peak);
    EXPECT_EQ(sums_of(account, &trace::Holder::at_peak), sums_of(at_peak));
    EXPECT_EQ(sums_of(account, &trace::Holder::at_end), sums_of(living));
    const auto total = [](const trace::MemoryLevel& level) { return level.bytes[0]; };
    EXPECT_EQ(total(std::ranges::max(account.levels, {}, total)), peak);
  }
}

}  // namespace
}  // namespace tracewick
