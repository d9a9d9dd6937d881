// Drives the recorder through its C API, and reads the file back.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "analysis/report.hpp"
#include "readers/open.hpp"
#include "recorder/budgeting.hpp"
#include "recorder/session.hpp"
#include "trace/error.hpp"

namespace tracewick {
namespace {

namespace fs = std::filesystem;

tw_name* name(tw_category category, const std::string& text) {
  return tw_intern(category, as_text(text), {}, 0);
}

/// A call and its depth, in the order of beginning.
using Calls = std::vector<std::pair<std::string, std::size_t>>;

/// Wanders up and down a stack, across many chunks.
Calls make_random_calls(unsigned seed, std::size_t count) {
  std::mt19937 random(seed);
  Calls calls;
  std::vector<tw_name*> stack;
  tw_find_callers();
  while (calls.size() < count || !stack.empty()) {
    if (calls.size() < count && (stack.empty() || random() % 2 == 0)) {
      calls.emplace_back("f" + std::to_string(random() % 50), stack.size());
      stack.push_back(name(TW_PYTHON_CALL, calls.back().first));
      tw_enter(stack.back(), stack.back());
    } else {
      tw_leave(stack.back());
      stack.pop_back();
    }
    // Distinct times, so that depth can be told from times alone.
    for (const std::uint64_t now = tw_ticks(); tw_ticks() < now + 8;) {
    }
  }
  return calls;
}

class RecorderTest : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "tracewick-XXXXXX";
    folder = mkdtemp(pattern.data());
  }
  void TearDown() override {
    recorder::stop();
    fs::remove_all(folder);
  }

  void start(std::size_t max_bytes = 64U << 20U) const {
    recorder::start({.folder = folder, .max_bytes = max_bytes});
  }

  void stop_and_read() {
    recorder::stop();
    trace::Progress progress;
    part = readers::find_trace({&folder, 1}).front().open(1, progress);
  }

  [[nodiscard]] std::vector<trace::Slice> slices(std::size_t track) const {
    std::vector<trace::Slice> all;
    part->for_each_slice(part->processes[0].tracks.at(track),
                         [&](const trace::Slice& slice) { all.push_back(slice); });
    return all;
  }

  [[nodiscard]] Calls calls(std::size_t track) const {
    Calls found;
    std::vector<trace::Nanos> ends;
    for (const trace::Slice& slice : slices(track)) {
      while (!ends.empty() && ends.back() <= slice.start) ends.pop_back();
      EXPECT_TRUE(ends.empty() || slice.end <= ends.back());
      if (!slice.has(trace::flag::kClipped))
        found.emplace_back(part->names[slice.name].text, ends.size());
      ends.push_back(slice.end);
    }
    return found;
  }

  fs::path folder;
  std::unique_ptr<trace::Part> part;
};

TEST_F(RecorderTest, ABudgetMayBeToldOfACalibrationThatIsThenErased) {
  recorder::start({.folder = folder, .max_bytes = 64U << 20U, .budget = 1});
  tw_find_callers();
  const auto call = [](void* function) {
    tw_enter(static_cast<tw_name*>(function), function);
    tw_report_spending();
    tw_leave(function);
  };
  for (int round = 0; round < 300; ++round) {
    tw_calibrate(call, name(TW_TEXT, "calibration"), 4);
    // Read from its middle, the record of a counter looks like calls of unknown functions.
    tw_counter(name(TW_COUNTER, "level"), 1.0 / (round + 3));
    call(name(TW_PYTHON_CALL, "real"));
  }
  stop_and_read();
  const Calls found = calls(0);
  EXPECT_EQ(std::ranges::count(found, "real", &Calls::value_type::first), 300);
}

TEST_F(RecorderTest, WhatThreadsRecordIsWhatIsRead) {
  start();
  std::vector<Calls> made(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(made.size());
    for (unsigned seed = 0; seed < made.size(); ++seed) {
      threads.emplace_back([&made, seed] { made[seed] = make_random_calls(seed, 30'000); });
    }
  }
  stop_and_read();
  std::vector<Calls> read;
  read.reserve(made.size());
  for (std::size_t track = 0; track < made.size(); ++track) read.push_back(calls(track));
  EXPECT_TRUE(std::ranges::is_permutation(made, read));
  EXPECT_TRUE(part->losses.counts().empty());
}

TEST_F(RecorderTest, AWrappedRingHoldsTheLatestCallsAtTheirTrueDepth) {
  start(128U << 10U);
  const Calls made = make_random_calls(7, 100'000);
  stop_and_read();
  const Calls read = calls(0);
  ASSERT_EQ(read.size() + part->losses.count("ring_overwritten"), made.size());
  EXPECT_GT(read.size(), 5'000);
  EXPECT_TRUE(std::equal(read.rbegin(), read.rend(), made.rbegin()));
}

TEST_F(RecorderTest, AMissingEndIsRepairedAndCounted) {
  start();
  tw_name* const outer = name(TW_OPERATOR, "outer");
  tw_enter(outer, outer);
  tw_enter(name(TW_OPERATOR, "forgotten"), this);
  tw_leave(&folder);
  tw_leave(outer);
  stop_and_read();
  EXPECT_EQ(part->losses.count("stack_repaired"), 1);
  EXPECT_TRUE(std::ranges::all_of(slices(0), [](const auto& slice) { return slice.flags == 0; }));
}

TEST_F(RecorderTest, ARangeMayEndChunksLaterOnAnotherThread) {
  start();
  const std::uint64_t token = tw_begin_range(name(TW_ANNOTATION, "transfer"));
  tw_begin_range(name(TW_ANNOTATION, "never ends"));
  make_random_calls(1, 20'000);
  std::jthread([token] { tw_end_range(token); }).join();
  stop_and_read();
  const std::vector<trace::Slice> read = slices(0);
  EXPECT_EQ(read.size(), 20'002);
  EXPECT_EQ(read[0].flags, 0);
  EXPECT_GT(read[0].end, read.back().end);
  EXPECT_EQ(read[1].flags, trace::flag::kOpen);
}

TEST_F(RecorderTest, StoppingUnderBusyThreadsIsSafe) {
  tw_name* const work = name(TW_OPERATOR, "work");
  const std::jthread busy([work](const std::stop_token& stop) {
    for (; !stop.stop_requested(); tw_leave(work)) tw_enter(work, work);
  });
  for (int round = 0; round < 20; ++round) {
    start(64U << 10U);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    recorder::stop();
  }
  EXPECT_EQ(readers::find_trace({&folder, 1}).size(), 20);
}

TEST_F(RecorderTest, DamagedBytesGiveAReportOrAFileError) {
  start();
  tw_end_step(TW_STEP_MARKED, 0, 0, TW_KIN_UNKNOWN);
  tw_begin_range(name(TW_ANNOTATION, "range"));
  make_random_calls(3, 8'000);
  recorder::stop();
  const fs::path file = *fs::directory_iterator(folder);
  std::string original(fs::file_size(file), '\0');
  std::ifstream(file).read(original.data(), std::ssize(original));

  std::mt19937 random(static_cast<unsigned>(original.size()));
  int reports = 0;
  for (int round = 0; round < 150; ++round) {
    std::string bytes =
        original.substr(0, round % 5 == 0 ? random() % original.size() : std::string::npos);
    for (int flip = 0; flip < 20 && !bytes.empty(); ++flip) {
      // The starts of the header and of chunks hold most of the structure.
      const std::size_t chunk = random() % 5;
      const std::size_t near = chunk == 4 ? 12 : format::chunk_offset(chunk);
      bytes[(near + (random() % 200)) % bytes.size()] = static_cast<char>(random());
    }
    std::ofstream(file) << bytes;
    try {
      trace::Progress progress;
      reports += analysis::report(readers::find_trace({&folder, 1}), progress).empty() ? 0 : 1;
    } catch (const trace::FileError& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with(folder.string()));
    }
  }
  EXPECT_GT(reports, 100);
}

}  // namespace
}  // namespace tracewick
