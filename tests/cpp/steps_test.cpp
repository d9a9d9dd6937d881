#include "trace/steps.hpp"

#include <gtest/gtest.h>

#include <string_view>

#include "memory_part.hpp"
#include "trace/step_marks.hpp"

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
  List expected{{0, {5, 15}}, {1, {15, 35}}};
  for (Step& step : expected) step.updates = 2;
  expected[0].has_new_optimizer = true;
  EXPECT_EQ(steps.list, expected);
}

TEST(Steps, LoopsThatFollowEachOtherAllCount) {
  const Steps steps = find_steps(
      {ends(kOptimizer, 1, 0, 10), ends(kOptimizer, 1, 1, 20), ends(kOptimizer, 2, 0, 30)}, 0);
  List expected{{0, {0, 10}}, {1, {10, 20}}, {2, {20, 30}}};
  expected[0].has_new_optimizer = expected[2].has_new_optimizer = true;
  EXPECT_EQ(steps.list, expected);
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

/// A letter is an update by that optimiser after a backward pass of its own, or in lower case after
/// none. The result has a bar after each update that ends a step.
std::string divided(std::string_view updates) {
  std::vector<StepMark> marks;
  std::map<int, std::int64_t> counts;
  Nanos backward = 0;
  for (const char letter : updates) {
    const Nanos now = 10 * (std::ssize(marks) + 1);
    if (std::isupper(letter) != 0) backward = now - 5;
    const int series = std::toupper(letter);
    marks.push_back(
        {kOptimizer, 0, static_cast<std::uint64_t>(series), counts[series]++, {backward, now}});
  }
  std::string text(updates);
  const List steps = find_steps(marks, 0).list;
  std::size_t bars = 0;
  for (const Step& step : steps) text.insert((step.time.end / 10) + bars++, "|");
  return text;
}

TEST(Steps, OptimisersThatTakeTurnsGiveAllTheirSteps) {
  EXPECT_EQ(divided("AAABBBAAA"), "A|A|A|B|B|B|A|A|A|");
  EXPECT_EQ(divided("AABBCCAABBCC"), "A|A|B|B|C|C|A|A|B|B|C|C|");
  EXPECT_EQ(divided("ABC"), "A|B|C|");
  EXPECT_EQ(divided("ABCDABCD"), "A|B|C|D|A|B|C|D|");
}

TEST(Steps, OptimisersOfOneIterationMakeOneStep) {
  EXPECT_EQ(divided("DGDGDGD"), "DG|DG|DG|D");
  EXPECT_EQ(divided("ABCABC"), "ABC|ABC|");
  EXPECT_EQ(divided("DDDGDDDG"), "D|D|D|GD|D|D|G");
  EXPECT_EQ(divided("AbcdeAbcde"), "Abcde|Abcde|");
  EXPECT_EQ(divided("AbAbCdCd"), "Ab|Ab|Cd|Cd|");
}

TEST(Steps, AProfilersWindowDoesNotReplaceTheLoop) {
  std::vector<StepMark> marks;
  marks.reserve(8);
  for (int step = 0; step < 8; ++step) marks.push_back(ends(kOptimizer, 1, step, (10 * step) + 9));
  const auto profile = [&marks](int from, int to) {
    for (Nanos step = from; step < to; ++step)
      marks.push_back({kProfilerStep, 0, 0, step, {10 * step, 10 * (step + 1)}});
    return find_steps(marks, 0);
  };
  EXPECT_EQ(profile(1, 4).list.size(), 8);
  EXPECT_EQ(profile(4, 8).source, kProfilerStep);
}

TEST(Steps, WarmUpEndsAtTheFirstSteadyStep) {
  using enum StepKind;
  testing::MemoryPart part;
  Process& process = part.process();
  process.steps = {
      .source = kMarked,
      .list = {{0, {0, 10}}, {1, {10, 20}}, {2, {20, 30}}, {3, {30, 40}}, {4, {40, 50}}}};
  const auto kinds = [&process] {
    classify_steps(process);
    std::vector<StepKind> all;
    all.reserve(process.steps.list.size());
    for (const Step& step : process.steps.list) all.push_back(step.kind);
    return all;
  };
  process.preparation.compilations = {{.stages = {{.time = {12, 20}}, {.time = {35, 36}}}}};
  EXPECT_EQ(kinds(), (std::vector{kWarmUp, kWarmUp, kSteady, kCompiling, kSteady}));
  process.preparation.compilations = {{.stages = {{.time = {0, 50}}}}};
  EXPECT_EQ(kinds(), (std::vector{kWarmUp, kWarmUp, kWarmUp, kCompiling, kCompiling}));
  process.preparation = {};
  process.steps.source = kProfilerStep;
  EXPECT_EQ(kinds(), std::vector(5, kSteady));
}

}  // namespace
}  // namespace tracewick::trace
