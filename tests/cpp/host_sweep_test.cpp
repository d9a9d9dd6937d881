#include "analysis/host_sweep.hpp"

#include <gtest/gtest.h>

#include "memory_part.hpp"

namespace tracewick::analysis {
namespace {

using enum trace::Category;

class HostSweepTest : public ::testing::Test {
 protected:
  CallTotals totals(trace::Category category, const char* name) {
    const trace::NameId id = part.names.intern({category, name});
    return sweep_host(part, part.process()).by_name[id];
  }

  testing::MemoryPart part;
  std::uint32_t thread = part.add_track(trace::TrackKind::kThread, 1);
};

TEST_F(HostSweepTest, RecursionCountsItsTimeOnce) {
  part.add(thread, kFunction, "fib", {0, 100});
  part.add(thread, kFunction, "fib", {10, 60});
  part.add(thread, kOperator, "add", {20, 30});
  const CallTotals fib = totals(kFunction, "fib");
  EXPECT_EQ(fib.calls, 2);
  EXPECT_EQ(fib.total, 100);
  EXPECT_EQ(fib.self, 90);
}

TEST_F(HostSweepTest, PartialOverlapCountsNoTimeTwice) {
  part.add(thread, kFunction, "outer", {0, 100});
  part.add(thread, kFunction, "frame", {10, 50});
  part.add(thread, kOperator, "late", {40, 70});
  EXPECT_EQ(totals(kFunction, "outer").self, 40);
  EXPECT_EQ(totals(kFunction, "frame").self, 30);
  EXPECT_EQ(totals(kOperator, "late").self, 30);
}

TEST_F(HostSweepTest, AnnotationsTakeNoTimeFromFunctions) {
  part.add(thread, kFunction, "train", {0, 100});
  part.add(thread, kAnnotation, "epoch", {10, 90});
  EXPECT_EQ(totals(kFunction, "train").self, 100);
  EXPECT_EQ(totals(kAnnotation, "epoch").total, 80);
}

TEST_F(HostSweepTest, InheritedCallAddsOnlyItsOwnTime) {
  part.add(thread, kFunction, "main", {0, 100}, {.flags = trace::flag::kInherited});
  part.add(thread, kFunction, "work", {10, 90});
  const CallTotals main = totals(kFunction, "main");
  EXPECT_EQ(main.calls, 0);
  EXPECT_EQ(main.total, 20);
}

TEST_F(HostSweepTest, StepsSplitByTheOutermostActivity) {
  part.process().steps = {.tid = 1, .list = {{0, {0, 100}}, {1, {100, 200}}}};
  part.add(thread, kAnnotation, "enumerate(DataLoader)#next", {0, 30});
  part.add(thread, kOperator, "stack", {10, 20});
  part.add(thread, kOperator, "mm", {80, 130});
  part.add(thread, kGarbageCollection, "gc", {110, 115});
  const std::uint32_t autograd = part.add_track(trace::TrackKind::kThread, 2);
  part.add(autograd, kOperator, "autograd::engine::evaluate_function: Mm", {150, 200});

  const HostSweep host = sweep_host(part, part.process());
  EXPECT_EQ(host.by_step[0].data, 30);
  EXPECT_EQ(host.by_step[0].operators, 20);
  EXPECT_EQ(host.by_step[1].operators, 25);
  EXPECT_EQ(host.by_step[1].gc, 5);
  EXPECT_EQ(host.by_step[1].backward_elsewhere, 50);
}

}  // namespace
}  // namespace tracewick::analysis
