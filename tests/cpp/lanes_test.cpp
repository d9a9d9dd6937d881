#include "writers/lanes.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace tracewick::writers {
namespace {

using enum trace::Category;
using Lanes = std::vector<std::size_t>;

struct Event {
  trace::Slice slice;
  trace::Category category = kFunction;
};

Lanes on_thread(const std::vector<Event>& events) {
  ThreadLanes lanes;
  for (const Event& event : events) lanes.foresee(event.slice, event.category);
  Lanes placed;
  for (const Event& event : events) placed.push_back(lanes.place(event.slice));
  return placed;
}

Lanes on_stream(const std::vector<Event>& events) {
  FlatLanes lanes;
  Lanes placed;
  for (const Event& event : events) placed.push_back(lanes.place(event.slice));
  return placed;
}

TEST(Lanes, TiedKernelsAreNeighboursAndOverlappingOnesMove) {
  EXPECT_EQ(on_stream({{{0, 10}}, {{10, 20}}, {{19, 30}}, {{20, 40}}, {{22, 25}}, {{40, 50}}}),
            (Lanes{0, 0, 1, 0, 2, 0}));
}

TEST(Lanes, KernelsOfNoLengthDoNotStack) {
  EXPECT_EQ(on_stream({{{0, 10}}, {{10, 10}}, {{10, 10}}, {{11, 12}}}), (Lanes{0, 0, 1, 0}));
}

TEST(Lanes, CallsThatAnAnnotationCutsThroughGiveWay) {
  const std::vector<Event> events = {{{0, 100}},             // train
                                     {{10, 20}},             // __enter__
                                     {{12, 18}, kOperator},  // profiler::_record_function_enter_new
                                     {{15, 85}, kAnnotation},  //
                                     {{30, 70}, kOperator},    // aten::mm
                                     {{80, 90}},               // __exit__
                                     {{95, 99}}};
  EXPECT_EQ(on_thread(events), (Lanes{0, 1, 1, 0, 0, 1, 0}));
}

TEST(Lanes, AmongEqualsTheLaterMoves) {
  EXPECT_EQ(on_thread({{{0, 20}, kAnnotation}, {{10, 30}, kAnnotation}, {{15, 40}, kAnnotation}}),
            (Lanes{0, 1, 2}));
}

TEST(Lanes, RandomSlicesNeverCrossWithinALane) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::vector<Event> events(600);
  for (Event& event : events) {
    const auto start = static_cast<trace::Nanos>(random() % 2000);
    event = {{start, start + static_cast<trace::Nanos>(random() % 40)},
             static_cast<trace::Category>(random() % 3)};
  }
  std::ranges::sort(events, trace::comes_before, &Event::slice);
  const Lanes nested = on_thread(events);
  const Lanes flat = on_stream(events);
  for (std::size_t later = 0; later < events.size(); ++later) {
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      if (events[earlier].slice.end <= events[later].slice.start) continue;
      ASSERT_NE(flat[earlier], flat[later]);
      ASSERT_TRUE(nested[earlier] != nested[later] ||
                  events[later].slice.end <= events[earlier].slice.end);
    }
  }
}

}  // namespace
}  // namespace tracewick::writers
