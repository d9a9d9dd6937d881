#include <gtest/gtest.h>

#include <bit>
#include <random>
#include <tuple>

#include "analysis/view/call_tree.hpp"
#include "analysis/view/contents.hpp"
#include "analysis/view/picture.hpp"
#include "memory_part.hpp"

namespace tracewick::analysis::view {
namespace {

using testing::MemoryPart;
using trace::Category;
using trace::Interval;
using trace::Nanos;
using trace::TrackKind;

std::vector<Interval> times_in(const Index& index, std::size_t lane, std::size_t row) {
  const Lane& own = *index.lanes().at(lane).lane;
  std::vector<Interval> times;
  for (const Mark& mark : marks_of(index, own, own.rows.at(row), {trace::kAllTime, 0}, {})) {
    times.push_back(mark.time);
  }
  return times;
}

/// One row of slices whose gaps and lengths span many magnitudes. Every 10,000th is a `needle`.
std::vector<Interval> fill_row(MemoryPart& part, int count) {
  const std::uint32_t thread = part.add_track(TrackKind::kThread, 1);
  std::minstd_rand random(count);
  const auto size = [&] { return static_cast<Nanos>(random() % (2U << (random() % 24))); };
  std::vector<Interval> times;
  for (Nanos now = 0; std::ssize(times) < count; now = times.back().end) {
    now += size();
    const char* name = times.size() % 10'000 == 5 ? "a Needle" : "hay";
    times.push_back({now, now + 1 + size()});
    part.add(thread, Category::kFunction, name, times.back(), {.link = ~times.size()});
  }
  return times;
}

TEST(View, SlicesComeBackExactlyFromMemoryAndFromTheFile) {
  MemoryPart part;
  const std::vector<Interval> times = fill_row(part, 250'000);
  Index index(ByteStore::kPageBytes);
  index.add(0, part);
  index.finish();
  EXPECT_TRUE(times_in(index, 0, 0) == times);
  const Found middle =
      longest_in(index, 0, 0, {times[150'000].start, times[150'000].start}).value_or(Found{});
  EXPECT_EQ(middle.slice.link, ~std::uint64_t{150'001});
}

TEST(View, EveryZoomAccountsForEverySliceInFewMarks) {
  MemoryPart part;
  const std::vector<Interval> times = fill_row(part, 30'000);
  Index index;
  index.add(0, part);
  index.finish();
  const Lane& lane = *index.lanes()[0].lane;
  const Matches needles(index, "needle");
  for (const Nanos pixels : {20, 1'000, 20'000}) {
    const Nanos resolution = index.time().length() / pixels;
    const auto marks = marks_of(index, lane, lane.rows[0], {index.time(), resolution}, needles);
    EXPECT_LE(std::ssize(marks), 2 * pixels);
    auto next = times.begin();
    for (const Mark& mark : marks) {
      const std::span<const Interval> own(next, mark.count);
      const std::ptrdiff_t first = next - times.begin();
      next += std::ssize(own);
      Nanos busy = 0;
      for (const Interval time : own) {
        busy += time.length();
        ASSERT_TRUE(time.length() < resolution || mark.count == 1);
      }
      ASSERT_EQ(std::tuple(mark.time, mark.busy),
                std::tuple(Interval{own.front().start, own.back().end}, busy));
      ASSERT_EQ(mark.matches, (first + 9'994) / 10'000 != (next - times.begin() + 9'994) / 10'000);
    }
    EXPECT_EQ(next, times.end());
  }

  Found at;
  for (const int needle : {5, 10'005, 20'005}) {
    at = next_match(index, needles, at.place).value_or(Found{});
    EXPECT_EQ(at.slice.interval(), times[needle]);
  }
  EXPECT_FALSE(next_match(index, needles, at.place));
  EXPECT_EQ(previous_match(index, needles, at.place).value_or(at).slice.interval(), times[10'005]);
  EXPECT_EQ(Matches(index, "\"needle\"").use().count, 0);
  EXPECT_EQ(Matches(index, "\"a ...le\"").use().count, 3);
}

TEST(View, OverlapsTakeAnotherRowAndTiesDoNot) {
  MemoryPart part;
  const std::uint32_t thread = part.add_track(TrackKind::kThread, 1);
  const std::uint32_t stream = part.add_track(TrackKind::kStream, 7);
  // Each overlaps the next, which must not make a staircase.
  for (Nanos start = 0; start < 40; start += 10) {
    part.add(thread, Category::kFunction, "f", {start, start + 15}, {.link = start == 10 ? 9U : 0});
  }
  for (const Interval time : {Interval{20, 30}, Interval{30, 40}, Interval{35, 38}}) {
    part.add(stream, Category::kKernel, "k", time, {.link = 9});
  }
  Index index;
  index.add(0, part);
  index.finish();
  EXPECT_EQ(times_in(index, 0, 0), (std::vector<Interval>{{20, 30}, {30, 40}}));
  EXPECT_EQ(times_in(index, 0, 1), (std::vector<Interval>{{35, 38}}));
  EXPECT_EQ(times_in(index, 1, 0), (std::vector<Interval>{{0, 15}, {20, 35}}));
  EXPECT_EQ(times_in(index, 1, 1), (std::vector<Interval>{{10, 25}, {30, 45}}));
  const std::vector<Found> work =
      linked_to(index, longest_in(index, 1, 1, {10, 10}).value_or(Found{}));
  ASSERT_EQ(work.size(), 3);
  EXPECT_EQ(linked_to(index, work[2]).at(0).slice.interval(), (Interval{10, 25}));
}

TEST(View, AnotherHostsClockIsCorrected) {
  MemoryPart part;
  const std::uint32_t thread = part.add_track(TrackKind::kThread, 1);
  part.add(thread, Category::kFunction, "f", {10'000, 20'000});
  part.add(thread, Category::kFunction, "f", {30'000, 60'000});
  Index index;
  index.add(0, part);
  index.finish({{{.offset = 1'000'000, .drift = -0.001}}});
  const Interval longest{1'029'970, 1'059'940};
  EXPECT_EQ(times_in(index, 0, 0), (std::vector<Interval>{{1'009'990, 1'019'980}, longest}));
  EXPECT_EQ(index.time().end, longest.end);
  EXPECT_EQ(longest_match(index, {index, "f"}).value_or(Found{}).slice.interval(), longest);
}

TEST(View, ACounterKeepsItsPeaksAndTheSampleBeforeTheWindow) {
  MemoryPart part;
  const std::uint32_t thread = part.add_track(TrackKind::kThread, 1);
  for (Nanos time = 0; time <= 3000; time += 10) {
    const double value = time == 1500 ? 9.5 : -1;
    part.add(thread, Category::kCounter, "c", {time, time},
             {.link = std::bit_cast<std::uint64_t>(value)});
  }
  Index index;
  index.add(0, part);
  index.finish();
  EXPECT_EQ(picture_of(index, {0}, {{0, 2999}, 3000}, {}).json, "[[[0,2990,0,300,0,9.5,0]]]");
  EXPECT_EQ(picture_of(index, {0}, {{1502, 1508}, 0}, {}).json, "[[[1500,0,0,1,100,9.5,0]]]");
}

TEST(View, TheFlameGraphSumsPartsAndDropsOnlyTheNarrowest) {
  MemoryPart part;
  const std::uint32_t thread = part.add_track(TrackKind::kThread, 1);
  part.add(thread, Category::kFunction, "main", {0, 100});
  part.add(thread, Category::kAnnotation, "range", {5, 95});
  part.add(thread, Category::kOperator, "wide", {10, 60});
  part.add(thread, Category::kOperator, "narrow", {70, 75});
  part.process().steps.list = {{0, {0, 20}, trace::StepKind::kWarmUp}, {1, {20, 100}}};
  CallTree tree;
  const std::vector<trace::NameId> ids{0, 1, 2, 3};
  tree.add(part, ids);
  tree.add(part, ids);
  const Table nodes = tree.tables(3)[1];
  const std::vector<std::vector<trace::Cell>> expected{
      {-1L, 0L, 0L, 200L, 160L}, {0L, 0L, 2L, 200L, 160L}, {1L, 2L, 2L, 100L, 80L}};
  std::vector<std::vector<trace::Cell>> rows(nodes.size);
  for (std::size_t at = 0; at < rows.size(); ++at) nodes.read(at, rows[at]);
  EXPECT_TRUE(rows == expected);
}

/// Random calls, three deep, of a few functions that also call themselves.
void fill_calls(MemoryPart& part, std::uint32_t thread, Interval time, int depth,
                std::minstd_rand& random) {
  for (Nanos now = time.start; depth < 3 && now < time.end;) {
    const auto length = static_cast<Nanos>(random() % (40'000U >> (4 * depth)));
    const Interval call{now, std::min(time.end, now + 1 + length)};
    part.add(thread, Category::kFunction, std::string(1, static_cast<char>('a' + (random() % 3))),
             call);
    fill_calls(part, thread, call, depth + 1, random);
    now = call.end + static_cast<Nanos>(random() % 3);
  }
}

TEST(View, TheContentsOfAStretchAreTheSameFromChunksAsFromSlices) {
  MemoryPart part;
  const std::uint32_t thread = part.add_track(TrackKind::kThread, 1);
  std::minstd_rand random(thread + 7);
  fill_calls(part, thread, {0, 4'000'000}, 0, random);
  Index index;
  const std::vector<trace::NameId> ids = index.add(0, part);
  index.finish();
  Contents contents(index, 1000);
  for (int round = 0; round < 30; ++round) {
    const auto start = static_cast<Nanos>(random() % 3'000'000) - 10;
    const Interval time{start, start + 1 + static_cast<Nanos>(random() % (4U << (round % 22)))};
    std::map<trace::NameId, NameTotal> found;
    add_by_name(contents.of(0, time), found);

    std::map<trace::NameId, NameTotal> due;
    std::vector<trace::Slice> stack;
    part.for_each_slice(part.processes[0].tracks[0], [&](const trace::Slice& slice) {
      while (!stack.empty() && stack.back().end <= slice.start) stack.pop_back();
      if (const Nanos shared = time.shared_with(slice.interval()); shared > 0) {
        NameTotal& sum = due[ids[slice.name]];
        ++sum.calls;
        sum.self += shared;
        if (std::ranges::count(stack, slice.name, &trace::Slice::name) == 0) sum.total += shared;
        if (!stack.empty()) due[ids[stack.back().name]].self -= shared;
      }
      stack.push_back(slice);
    });
    ASSERT_EQ(found.size(), due.size());
    for (const auto& [name, sum] : due) {
      EXPECT_EQ(std::tuple(found[name].calls, found[name].total, found[name].self),
                std::tuple(sum.calls, sum.total, sum.self));
    }
  }
}

}  // namespace
}  // namespace tracewick::analysis::view
