// Writes collectives through the recorder's C API, and reads them back whole and as the present.

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <latch>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "readers/open.hpp"
#include "recorder/session.hpp"

namespace tracewick {
namespace {

namespace fs = std::filesystem;
using readers::wick::Depth;
using trace::CollectiveKind;

class CollectiveLogTest : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "tracewick-XXXXXX";
    folder = mkdtemp(pattern.data());
    recorder::start({.folder = folder, .max_bytes = 8U << 20U});
  }
  void TearDown() override {
    recorder::stop();
    fs::remove_all(folder);
  }

  static void define(const int& key, std::string_view backends,
                     const std::vector<std::int32_t>& ranks) {
    const std::string name = std::to_string(key);
    const tw_group group{&key, as_text(name), as_text(backends), 0, ranks.data(), ranks.size()};
    tw_define_group(&group);
  }

  static std::uint64_t begin(tw_collective call) {
    const std::uint64_t id = tw_issue_collective(&call);
    tw_note_collective(id, TW_COLLECTIVE_RETURNED);
    tw_note_collective(id, TW_COLLECTIVE_STARTED);
    return id;
  }

  const trace::Process& read(Depth depth) {
    trace::Progress progress;
    part = readers::find_trace({&folder, 1}, depth).front().open(1, progress);
    return part->processes.front();
  }

  fs::path folder;
  std::unique_ptr<trace::Part> part;
  const int busy = 0;
  const int quiet = 1;
};

TEST_F(CollectiveLogTest, KeepsMembersInAnyOrderAndNumber) {
  std::vector<std::int32_t> ranks;
  ranks.reserve(20'000);
  for (std::int32_t at = 0; at < 20'000; ++at) ranks.push_back((at * at) % 20'011);
  define(busy, "cpu:gloo", ranks);
  begin({.group = &busy, .peer = 7, .kind = TW_BROADCAST});

  const trace::Communication& found = read(Depth::kWhole).communication;
  EXPECT_TRUE(std::ranges::equal(found.groups.at(0).ranks.listed(), ranks));
  EXPECT_EQ(found.collectives.at(0).peer, 49);
}

TEST_F(CollectiveLogTest, WorkInPiecesEndsWithTheLast) {
  define(busy, "cpu:gloo", {0, 1});
  const std::uint64_t id = begin({.group = &busy, .kind = TW_REDUCE_SCATTER});
  tw_note_collective(id, TW_COLLECTIVE_STARTED);
  tw_note_collective(id, TW_COLLECTIVE_FAILED);
  EXPECT_FALSE(read(Depth::kWhole).communication.collectives.at(0).end);

  tw_note_collective(id, TW_COLLECTIVE_ENDED);
  const trace::Collective& call = read(Depth::kWhole).communication.collectives.at(0);
  EXPECT_GE(call.end, call.start);
  EXPECT_TRUE(call.failed);
}

TEST_F(CollectiveLogTest, WorkOnADeviceIsLeftToItsKernels) {
  define(busy, "cpu:gloo,cuda:nccl", {0, 1});
  tw_collective call{.group = &busy, .kind = TW_ALL_REDUCE, .has_device_tensors = true};
  tw_note_collective(tw_issue_collective(&call), TW_COLLECTIVE_RETURNED);

  const trace::Communication& found = read(Depth::kWhole).communication;
  EXPECT_EQ(found.groups.at(0).backend, "nccl");
  EXPECT_TRUE(found.collectives.at(0).on_device);
  EXPECT_FALSE(found.collectives.at(0).start);
}

TEST_F(CollectiveLogTest, OnlyMessagesOnTheHostCountByTag) {
  define(busy, "cpu:gloo,cuda:nccl", {0, 1});
  for (const bool on_device : {false, true}) {
    for (const int tag : {7, 8})
      begin({.group = &busy,
             .peer = 1,
             .tag = tag,
             .kind = TW_SEND,
             .has_device_tensors = on_device});
  }
  std::vector<std::pair<std::int64_t, std::int64_t>> found;
  for (const trace::Collective& call : read(Depth::kWhole).communication.collectives)
    found.emplace_back(call.tag, call.sequence.value_or(-1));
  EXPECT_EQ(found, (decltype(found){{7, 0}, {8, 0}, {0, 0}, {0, 1}}));
}

TEST_F(CollectiveLogTest, TheOldestPendingCallOutlivesTheRing) {
  define(busy, "cuda:nccl", {0, 1});
  for (int count = 0; count < 200'000; ++count) {
    tw_collective call{.group = &busy, .kind = TW_ALL_REDUCE, .has_device_tensors = true};
    const std::uint64_t id = tw_issue_collective(&call);
    tw_note_collective(id, TW_COLLECTIVE_PENDING);
    tw_note_collective(id, TW_COLLECTIVE_RETURNED);
    if (count < 5) tw_note_collective(id, TW_COLLECTIVE_COMPLETED);
  }
  for (const Depth depth : {Depth::kWhole, Depth::kPresent}) {
    const std::vector<trace::Collective>& calls = read(depth).communication.collectives;
    const auto oldest = std::ranges::find_if(calls, &trace::Collective::is_pending);
    ASSERT_NE(oldest, calls.end());
    EXPECT_EQ(oldest->sequence, 5);
  }
}

TEST_F(CollectiveLogTest, OldUnfinishedCallsOutliveTheRing) {
  constexpr std::int64_t kCalls = 200'000;
  define(busy, "cpu:gloo", {0, 1});
  define(quiet, "cpu:gloo", {0, 1});
  begin({.group = &quiet, .peer = 1, .kind = TW_RECEIVE});
  tw_note_collective(begin({.group = &quiet, .kind = TW_BARRIER}), TW_COLLECTIVE_ENDED);
  for (std::int64_t count = 0; count < kCalls; ++count) {
    tw_note_collective(begin({.group = &busy, .kind = TW_ALL_REDUCE}), TW_COLLECTIVE_ENDED);
  }

  for (const Depth depth : {Depth::kWhole, Depth::kPresent}) {
    const std::vector<trace::Collective>& calls = read(depth).communication.collectives;
    EXPECT_GT(part->losses.count("collectives_overwritten"), 0);
    EXPECT_EQ(calls.at(0).kind, CollectiveKind::kReceive);
    EXPECT_FALSE(calls.at(0).end);
    EXPECT_EQ(calls.at(1).kind, CollectiveKind::kBarrier);
    EXPECT_TRUE(calls.at(1).end);
    EXPECT_EQ(calls.back().sequence, kCalls - 1);
    EXPECT_EQ(calls.at(2).sequence, kCalls - std::ssize(calls) + 2) << "one is missing or twice";
    EXPECT_EQ(calls.size() < 3000, depth == Depth::kPresent);
  }
}

TEST_F(CollectiveLogTest, ThePresentHasEveryThreadsStack) {
  // The header lists the chunks of the first crowd, but cannot hold those of the second.
  for (const std::ptrdiff_t count : {20, 200}) {
    std::latch ready(count);
    std::latch done(1);
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (std::ptrdiff_t at = 0; at < count; ++at) {
      threads.emplace_back([&] {
        tw_name* const outer = tw_intern(TW_OPERATOR, as_text(std::string_view("outer")), {}, 0);
        tw_enter(outer, &ready);
        for (int call = 0; call < 12'000; ++call) {
          tw_enter(outer, &done);
          tw_leave(&done);
        }
        ready.count_down();
        done.wait();
      });
    }
    ready.wait();
    const trace::Process& process = read(Depth::kPresent);
    EXPECT_EQ(std::ssize(process.tracks), count);
    for (const trace::Track& track : process.tracks) {
      std::vector<std::string> stack;
      part->for_each_slice(
          track, [&](const trace::Slice& slice) { stack.push_back(part->names[slice.name].text); });
      EXPECT_EQ(stack, std::vector<std::string>{"outer"});
    }
    done.count_down();
  }
}

}  // namespace
}  // namespace tracewick
