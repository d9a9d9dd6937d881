// Whole jobs of watchdogs on one simulated clock and store.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "guard/watchdog.hpp"

namespace tracewick::guard {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr Nanos kTick = 50ms;

struct Shared {
  Time now = Time(1000h);
  std::map<std::string, std::string> values;
  std::size_t requests = 0;
  std::size_t keys_read = 0;
  bool is_lost = false;
  bool is_stuck = false;
};

class MemoryStore final : public Store {
 public:
  explicit MemoryStore(Shared& shared) : shared_(shared) {}

  std::int64_t add(const std::string& key, std::int64_t amount) override {
    std::string& value = values().try_emplace(key, "0").first->second;
    value = std::to_string(std::stoll(value) + amount);
    return std::stoll(value);
  }
  void set(const std::string& key, const std::string& value) override { values()[key] = value; }
  void set_if_missing(const std::string& key, const std::string& value) override {
    values().try_emplace(key, value);
  }
  bool has_all(std::span<const std::string> keys) override {
    const auto& all = values();
    return std::ranges::all_of(keys, [&](const std::string& key) { return all.contains(key); });
  }
  std::vector<std::string> get(std::span<const std::string> keys) override {
    const auto& all = values();
    shared_.keys_read += keys.size();
    std::vector<std::string> found(keys.size());
    std::ranges::transform(keys, found.begin(),
                           [&](const std::string& key) { return all.at(key); });
    return found;
  }

 private:
  std::map<std::string, std::string>& values() {
    if (shared_.is_lost) throw std::runtime_error("lost");
    ++shared_.requests;
    return shared_.values;
  }

  Shared& shared_;
};

struct Rank final : Host {
  explicit Rank(Shared& job) : shared(job) {}

  Time now() override { return shared.now; }
  void say(const std::string& line) override { log += line + "\n"; }
  std::uint32_t begin_span(const std::string& name) override {
    spans += name + "\n";
    return ++open_spans;
  }
  void end_span(std::uint32_t /*span*/) override { --open_spans; }
  std::optional<Nanos> activity(const Queue& /*queue*/) override { return cpu_time; }

  std::uint64_t issue(const std::string& group = "all") {
    return queues.at(group)->issue("all_reduce", false, queues.at(group)->timeout());
  }
  void finish(std::uint64_t number, const std::string& group = "all") {
    queues.at(group)->finish(number);
  }

  Shared& shared;
  Watchdog watchdog{*this};
  std::shared_ptr<Board> board;
  std::map<std::string, std::shared_ptr<Queue>> queues;
  std::optional<Nanos> cpu_time = Nanos();
  std::string log;
  std::string spans;
  std::string error;
  std::uint32_t open_spans = 0;
  bool is_running = true;
};

class Job {
 public:
  /// Ranks from `guarded` on have no guard.
  Job(int size, Millis timeout, Nanos cap = 1h, bool is_gloo = true, int guarded = 1 << 30)
      : timeout_(timeout), limits_(cap, 20), is_gloo_(is_gloo) {
    for (int rank = 0; rank < std::min(size, guarded); ++rank) {
      Rank& added = *ranks_.emplace_back(std::make_unique<Rank>(shared));
      added.board = added.watchdog.connect(std::make_unique<MemoryStore>(shared), rank);
    }
    std::vector<int> all(size);
    std::iota(all.begin(), all.end(), 0);
    add_group("all", all);
    run(1s);
  }

  void add_group(const std::string& key, const std::vector<int>& members) {
    for (const int member : members) {
      if (std::cmp_greater_equal(member, ranks_.size())) continue;
      Rank& rank = (*this)[member];
      const auto fail = [&rank](const std::string& reason) { rank.error = reason; };
      rank.queues[key] = std::make_shared<Queue>(!is_gloo_, [this] { return timeout_; }, fail);
      rank.watchdog.join({key, key, members, is_gloo_, rank.queues[key]}, limits_);
    }
  }

  Rank& operator[](int rank) { return *ranks_[rank]; }

  void run(Nanos length) {
    for (const Time end = shared.now + length; shared.now < end;) step();
  }

  /// How long until this rank has an error.
  double seconds_to_failure(int rank, Nanos most = 1h) {
    const Time start = shared.now;
    while ((*this)[rank].error.empty() && shared.now - start < most) step();
    return Seconds(shared.now - start).count();
  }

  Shared shared;
  /// With this, a thread misses a fifth of its turns.
  std::mt19937* jitter = nullptr;

 private:
  void step() {
    shared.now += kTick;
    const auto has_turn = [&] { return jitter == nullptr || (*jitter)() % 5 != 0; };
    for (const auto& rank : ranks_) {
      if (rank->is_running && has_turn()) rank->watchdog.tick();
      if (rank->is_running && !shared.is_stuck && has_turn()) rank->watchdog.exchange(*rank->board);
    }
  }

  Millis timeout_;
  Limits limits_;
  bool is_gloo_;
  std::vector<std::unique_ptr<Rank>> ranks_;
};

::testing::AssertionResult has(const std::string& text, const std::string& part) {
  return ::testing::AssertionResult(text.find(part) != std::string::npos) << text;
}

::testing::AssertionResult within_a_second_of(double expected, double found) {
  return ::testing::AssertionResult(found >= expected && found < expected + 1) << found;
}

TEST(GuardLimits, AnExtensionIsTheSavingPlusTheFudge) {
  EXPECT_EQ(Limits(1h, 20).extension(15s), 18s);
  EXPECT_EQ(Limits(1h, 0).extension(1500ms), 1500ms);
  EXPECT_EQ(Limits(10s, 20).extension(15s), 10s);
}

TEST(GuardLimits, AMixUpOfUnitsNeitherInflatesNorShortens) {
  const Limits limits(30min, 20);
  EXPECT_EQ(limits.extension(Seconds(15e9)), std::nullopt);  // Nanoseconds taken for seconds.
  EXPECT_EQ(limits.extension(Nanos(15)), 18ns);              // The reverse.
  EXPECT_EQ(limits.extension(-15s), std::nullopt);
  static_assert(!std::is_invocable_v<decltype(&Limits::extension), Limits, std::int64_t>);
  static_assert(!std::is_invocable_v<decltype(&Limits::backstop), Limits, std::int64_t>);
}

TEST(GuardLimits, NoInputAtAllGivesAHugeOrShortenedTimeout) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto any_number = [&] {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const std::array odd = {0.0, std::nan(""), kInfinity, -kInfinity, -1.0, 9.3e18};
    if (random() % 4 == 0) return odd[random() % odd.size()];
    return std::ldexp(random() % 8 == 0 ? -1.5 : 1.5, static_cast<int>(random() % 80));
  };
  for (int round = 0; round < 20'000; ++round) {
    const Limits limits(Nanos(static_cast<std::int64_t>(random()) >> (random() % 40)),
                        any_number());
    const Nanos extension =
        limits.extension(std::chrono::duration<double, std::nano>(any_number())).value_or(0ns);
    ASSERT_TRUE(extension >= 0ns && extension <= limits.cap() && limits.cap() <= 24h);

    const Millis timeout(static_cast<std::int64_t>(random()) >> (random() % 64));
    const std::optional<Millis> backstop = limits.backstop(timeout);
    if (!backstop) continue;
    ASSERT_TRUE(*backstop > timeout + limits.cap() && *backstop < timeout + limits.cap() + 7s);
    const StallClock clock(Time(), timeout, extension, limits.cap());
    ASSERT_FALSE(clock.is_overdue(Time(timeout - 1ns)));
    ASSERT_TRUE(clock.is_overdue(Time(timeout + limits.cap())));
  }
}

TEST(GuardLimits, ACallersOwnTimeoutIsToldFromTheBackstop) {
  const Millis backstop = Limits(30min, 20).backstop(10min).value_or(0ms);
  EXPECT_TRUE(Limits::took_backstop(backstop, backstop));
  EXPECT_TRUE(Limits::took_backstop(backstop + 29s, backstop));
  EXPECT_FALSE(Limits::took_backstop(2h, backstop));
  EXPECT_FALSE(Limits::took_backstop(1617ms, backstop));
}

TEST(Guard, AHangFailsOnTimeAndNamesWhoIsMissing) {
  Job job(6, 5s, 1h, true, 5);
  job.add_group("pair", {3, 4});
  job[0].issue();
  job[1].issue();
  job.run(1s);
  job[3].issue("pair");
  EXPECT_TRUE(within_a_second_of(4, job.seconds_to_failure(0)));
  EXPECT_TRUE(has(job[0].error, "all_reduce #1 of all timed out"));
  EXPECT_TRUE(has(job[0].error,
                  "Never arrived: rank 3 (waiting in all_reduce #1 of pair); ranks 2, 4 (neither"));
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
