#include <gtest/gtest.h>

#include <future>
#include <random>
#include <thread>

#include "guard/gloo_threads.hpp"
#include "simulated_job.hpp"

namespace tracewick::guard {
namespace {

::testing::AssertionResult has(const std::string& text, const std::string& part) {
  return ::testing::AssertionResult(text.find(part) != std::string::npos) << text;
}

::testing::AssertionResult within_a_second_of(double expected, double found) {
  return ::testing::AssertionResult(found >= expected && found < expected + 1) << found;
}

TEST(Guard, AHangFailsOnTimeAndNamesWhoIsMissing) {
  Job job(6, 5s, 1h, true, 5);
  job.add_group("pair", {3, 4});
  job[0].issue();
  job[1].issue();
  job.run(1s);
  job[3].issue("pair");
  EXPECT_TRUE(within_a_second_of(4, job.seconds_to_failure(0)));
  EXPECT_TRUE(has(job[0].error, "all_reduce #0 of all timed out"));
  EXPECT_TRUE(has(job[0].error,
                  "Never arrived: rank 3 (waiting in all_reduce #0 of pair); ranks 2, 4 (neither"));
  EXPECT_TRUE(has(job[0].error, "Nothing is known of rank 5"));
}

TEST(Guard, AStuckCompilerFailsAtTheCap) {
  Job job(2, 5s, 6s);
  job[1].watchdog.set_compiling("f");
  job[0].issue();
  EXPECT_TRUE(within_a_second_of(11, job.seconds_to_failure(0)));
  EXPECT_TRUE(has(job[0].error, "cap of 6.0 s"));
  EXPECT_TRUE(has(job[0].error, "rank 1 (compiling f)"));
  EXPECT_TRUE(has(job[0].log, "extended: rank 1 has been compiling f;"));
  EXPECT_TRUE(has(job[0].spans, "extended: rank 1 has been compiling f;"));
  EXPECT_EQ(job[0].open_spans, 0U);
}

TEST(Guard, TheClockRunsAgainWhenACompilingRankDies) {
  Job job(2, 5s);
  job[1].watchdog.set_compiling("f");
  job[0].issue();
  job.run(20s);
  job[1].is_running = false;
  EXPECT_NEAR(job.seconds_to_failure(0), 5, 0.7);
  EXPECT_TRUE(has(job[0].error, "compiling f when last heard from"));
}

TEST(Guard, ACompilationThatBeginsAtTheLastMomentCounts) {
  Job job(2, 600s);
  job[0].issue();
  job.run(599s);
  job[1].watchdog.set_compiling("f");
  job.run(900s);
  EXPECT_EQ(job[0].error, "");
}

TEST(Guard, AnExtensionIsForTheNextCollectiveOnly) {
  Job job(2, 5s);
  const std::uint64_t earlier = job[0].issue();
  job[0].watchdog.note_saving(10s, "f");
  job[0].watchdog.note_saving(5s, "g");
  job[0].finish(earlier);
  job.run(60s);
  const std::uint64_t meant = job[0].issue();
  job.run(22900ms);
  EXPECT_EQ(job[0].error, "");
  EXPECT_TRUE(has(job[0].log, "extended by 12.0 s: a cache hit saved 10.0 s on f"));
  job[0].finish(meant);
  job[0].issue();
  EXPECT_TRUE(within_a_second_of(5, job.seconds_to_failure(0)));
}

TEST(Guard, ExtensionsStopAtTheCapAndAnAbsurdOneIsRefused) {
  Job job(2, 5s, 60s);
  for (int hit = 0; hit < 100; ++hit) job[0].watchdog.note_saving(20h, "f");
  job[1].watchdog.note_saving(Seconds(15e9), "f");
  job[1].watchdog.note_saving(-4s, "f");
  job[0].issue();
  job[1].issue();
  const double first = job.seconds_to_failure(1);
  EXPECT_TRUE(within_a_second_of(5, first));
  EXPECT_TRUE(has(job[1].log, "impossible saving"));
  EXPECT_TRUE(within_a_second_of(65, first + job.seconds_to_failure(0)));
}

TEST(Guard, ProgressOfAnyLengthIsNoHang) {
  Job job(2, 5s, 1s);
  job[0].issue();
  for (int part = 1; part < 20; ++part) {
    job.run(4900ms);
    job[0].cpu_time = Nanos(part);
  }
  EXPECT_TRUE(within_a_second_of(5, job.seconds_to_failure(0)));
}

TEST(Guard, WithoutSightOfProgressItNeverEndsACollective) {
  Job job(2, 1s);
  job[0].cpu_time.reset();
  job[0].issue();
  job.run(10s);
  EXPECT_EQ(job[0].error, "");
  EXPECT_EQ(std::ranges::count(job[0].log, '\n'), 1);
}

TEST(Guard, ACpuClockThatCountsInTicksGivesNoSightOfProgress) {
  GlooThreads exact;
  GlooThreads coarse([](pid_t thread) -> std::optional<Nanos> {
    return GlooThreads::read_cpu_time(thread).value_or(Nanos()) / 10ms * 10ms;
  });
  std::promise<void> done;
  std::thread worker([until = done.get_future()] { until.wait(); });
  pthread_setname_np(worker.native_handle(), "pt_gloo_runloop");
  exact.add(nullptr);
  coarse.add(nullptr);
  EXPECT_TRUE(exact.cpu_time(nullptr, Time()));
  EXPECT_FALSE(coarse.cpu_time(nullptr, Time()));
  done.set_value();
  worker.join();
}

TEST(Guard, TimeBehindTheJobsCallbacksDoesNotCount) {
  for (const auto& [operation, busy] : {std::pair("all_reduce", 2), std::pair("barrier", 1)}) {
    Job job(2, 5s);
    Queue& queue = *job[0].queues.at("all");
    for (int worker = 0; worker < 2; ++worker) queue.add_worker();
    for (int worker = 0; worker < busy; ++worker) queue.enter_callbacks();
    queue.issue(operation, false, 5s);
    job.run(60s);
    EXPECT_EQ(job[0].error, "");
    queue.leave_callbacks();
    EXPECT_TRUE(within_a_second_of(5, job.seconds_to_failure(0))) << operation;
  }
}

TEST(Guard, NcclWorkIsJudgedOnlyOnceTorchCanHaveReportedIt) {
  Job job(2, 5s, 1h, false);
  const std::uint64_t late = job[0].issue();
  job.run(6s);
  job[0].finish(late);
  job[0].issue();  // Never reported, but the one behind it is.
  job[0].finish(job[0].issue());
  job.run(60s);
  EXPECT_EQ(job[0].log, "");
  job[0].issue();
  EXPECT_TRUE(within_a_second_of(6.2, job.seconds_to_failure(0)));
}

TEST(Guard, OnlyMembersAndThoseTheyWaitForPauseAGroup) {
  Job job(6, 5s);
  for (int rank = 0; rank < 5; ++rank) job.add_group(std::to_string(rank), {rank, rank + 1});
  job[0].watchdog.set_compiling("f");
  for (const int rank : {1, 2, 3, 5}) job[rank].issue(std::to_string(rank - 1));
  EXPECT_TRUE(within_a_second_of(5, job.seconds_to_failure(5)));
  job.run(60s);
  for (const int rank : {1, 2, 3}) EXPECT_EQ(job[rank].error, "");
  EXPECT_TRUE(has(job[3].log, "rank 0 has been compiling f, which holds up a member"));
}

TEST(Guard, RanksInADeadlockCannotPauseEachOther) {
  Job job(3, 5s);
  job.add_group("other", {0, 1, 2});
  job[0].issue();
  job[1].issue("other");
  job[2].watchdog.set_compiling("f");
  job.run(20s);
  job[2].watchdog.set_compiling("");
  EXPECT_LT(job.seconds_to_failure(0), 6);
}

TEST(Guard, ALostOrStuckStoreLeavesTheUsersTimeout) {
  for (const bool is_stuck : {false, true}) {
    Job job(2, 5s);
    (is_stuck ? job.shared.is_stuck : job.shared.is_lost) = true;
    job[1].watchdog.set_compiling("f");
    job[0].issue();
    EXPECT_TRUE(within_a_second_of(5, job.seconds_to_failure(0)));
    EXPECT_TRUE(has(job[0].error, "The store"));
  }
}

TEST(Guard, QuickCollectivesCauseNoStoreTraffic) {
  Job job(2, 60s);
  EXPECT_EQ(std::exchange(job.shared.requests, 0), 2U);
  for (int step = 0; step < 100; ++step) {
    const std::uint64_t number = job[0].issue();
    job.run(2900ms);
    job[0].finish(number);
  }
  EXPECT_EQ(job.shared.requests, 0U);
}

TEST(Guard, TheStoresLoadIsLinearInTheRanks) {
  constexpr int kRanks = 100;
  Job job(kRanks, 200s);
  for (int rank = 0; rank < kRanks / 2; ++rank) job[rank].issue();
  for (int rank = kRanks / 2; rank < kRanks; ++rank) job[rank].watchdog.set_compiling("f");
  job.run(30s);
  job.shared.requests = 0;
  job.run(30s);  // Three intervals of one read or two writes a rank.
  EXPECT_EQ(job.shared.requests, 3U * (kRanks / 2) * (1 + 2));

  Job hung(kRanks, 2s);
  for (int rank = 1; rank < kRanks; ++rank) hung[rank].issue();
  hung.run(1900ms);
  hung.shared.keys_read = 0;
  hung.run(1s);
  EXPECT_TRUE(has(hung[1].error, "Never arrived: rank 0 ("));
  EXPECT_TRUE(has(hung[kRanks - 1].error, "The first ranks to time out"));
  EXPECT_LT(hung.shared.keys_read, std::size_t{kRanks} * kRanks / 2);
}

/// Peers compile and idle at random while rank 0 waits. `quiet` is the time in which none compiled.
TEST(Guard, AtRandomItFailsNeitherEarlyNorLate) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Millis timeout(2000 + (random() % 20'000));
    const Nanos cap = timeout * (1 + (random() % 6));
    const int size = 2 + static_cast<int>(random() % 3);
    const Nanos interval = store_interval(timeout);
    Job job(size, timeout, cap);
    job.jitter = &random;
    job[0].issue();

    std::vector<bool> compiles(size);
    Nanos waited{};
    Nanos quiet{};
    Nanos quiet_in_a_row{};
    const unsigned calm = 4 + (random() % 200);
    for (; job[0].error.empty(); waited += kTick) {
      if (random() % calm == 0) {
        const int rank = 1 + static_cast<int>(random() % (size - 1));
        compiles[rank] = !compiles[rank] && random() % 2 == 0;
        job[rank].watchdog.set_compiling(compiles[rank] ? "f" : "");
      }
      const bool is_quiet = std::ranges::count(compiles, true) == 0;
      quiet += is_quiet ? kTick : 0ns;
      quiet_in_a_row = is_quiet ? quiet_in_a_row + kTick : 0ns;
      job.run(kTick);
      ASSERT_LT(waited, timeout + cap + 1s);
      ASSERT_LT(quiet_in_a_row, timeout + (2 * interval) + 2s);
    }
    EXPECT_GE(waited, timeout);
    // The first reading only sets a baseline, so a compilation that ends before it is not seen.
    if (waited >= timeout + cap) continue;
    EXPECT_GE(quiet, timeout - interval - 300ms);
  }
}

}  // namespace
}  // namespace tracewick::guard
