#include "trace/steps.hpp"

#include <gtest/gtest.h>

namespace tracewick::trace {
namespace {

using enum StepSource;
using List = std::vector<Step>;

StepMark ends(StepSource source, std::uint64_t series, std::int64_t number, Nanos time) {
  return {.source = source, .series = series, .number = number, .time = {time, time}};
}

TEST(Steps, TheOptimiserThatComesLastEndsTheIteration) {
  const Steps steps = find_steps({ends(kOptimizer, 1, 0, 10), ends(kOptimizer, 2, 0, 15),
                                  ends(kOptimizer, 1, 1, 30), ends(kOptimizer, 2, 1, 35)},
                                 5);
  EXPECT_EQ(steps.list, (List{{0, {5, 15}}, {1, {15, 35}}}));
}

TEST(Steps, LoopsThatFollowEachOtherAllCount) {
  const Steps steps = find_steps(
      {ends(kOptimizer, 1, 0, 10), ends(kOptimizer, 1, 1, 20), ends(kOptimizer, 2, 0, 30)}, 0);
  EXPECT_EQ(steps.list, (List{{0, {0, 10}}, {1, {10, 20}}, {2, {20, 30}}}));
}

TEST(Steps, MarksOutrankTheOptimiser) {
  const Steps steps = find_steps(
      {ends(kOptimizer, 1, 0, 10), ends(kOptimizer, 1, 1, 20), ends(kMarked, 0, 0, 25)}, 0);
  EXPECT_EQ(steps.list, (List{{0, {0, 25}}}));
}

TEST(Steps, AStepWhoseStartWasOverwrittenIsLeftOut) {
  const Steps steps = find_steps({ends(kMarked, 0, 40, 100), ends(kMarked, 0, 41, 110)}, 0);
  EXPECT_EQ(steps.list, (List{{41, {100, 110}}}));
}

TEST(Steps, StepZeroAndStepsThatCompileAreWarmUp) {
  Steps steps{.source = kMarked,
              .list = {{0, {0, 10}}, {1, {10, 20}}, {2, {20, 30}}, {3, {30, 40}}, {4, {40, 50}}}};
  // The lazy backward comes two steps after the forward; the step between them is steady.
  const Compilation compilation{.stages = {{.time = {12, 20}}, {.time = {35, 36}}}};
  mark_warm_up(steps, {.compilations = {compilation}});
  EXPECT_EQ(steps.steady(), (List{{2, {20, 30}}, {4, {40, 50}}}));

  steps.source = kProfilerStep;
  mark_warm_up(steps, {});
  EXPECT_EQ(steps.steady().size(), 5);
}

}  // namespace
}  // namespace tracewick::trace
