// All that may happen to a recording, at once and without a GIL.

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "readers/open.hpp"
#include "recorder/session.hpp"

namespace tracewick {
namespace {

namespace fs = std::filesystem;

constexpr int kThreads = 6;
constexpr int kRounds = 20;
constexpr int kCalls = 500;

tw_name* named(tw_category category, const std::string& text) {
  return tw_intern(category, as_text(text), {}, 0);
}

/// A short thread's life: `kCalls` operators inside one call, and one of everything else.
void make_events(int round, std::atomic<std::uint64_t>& handed_over) {
  tw_name* const outer = named(TW_PYTHON_CALL, "outer " + std::to_string(round));
  tw_name* const inner = named(TW_OPERATOR, "inner");
  tw_enter(outer, outer);
  for (int call = 0; call < kCalls; ++call) {
    tw_enter(inner, inner);
    tw_leave(inner);
  }
  tw_leave(outer);
  tw_end_range(handed_over.exchange(tw_begin_range(named(TW_ANNOTATION, "range"))));
  tw_end_span(tw_begin_span(TW_SPAN_PHASE, 0, tw_name_text(outer), tw_ticks()));
  tw_collective collective{.kind = TW_BARRIER};
  tw_note_collective(tw_issue_collective(&collective), TW_COLLECTIVE_ENDED);
  tw_end_step(TW_STEP_MARKED, 0, 0, TW_KIN_UNKNOWN);
}

/// Runs `meddle` again and again while `kThreads` threads at a time make events.
template <typename Meddle>
void stress(const Meddle& meddle) {
  const std::jthread meddler([&](const std::stop_token& stop) {
    for (int turn = 0; turn < 4 || !stop.stop_requested(); ++turn) {
      meddle(turn);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  });
  std::atomic<std::uint64_t> handed_over = 0;
  std::array<std::jthread, kThreads> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < kRounds; ++round) {
        std::jthread(make_events, round, std::ref(handed_over)).join();
      }
    });
  }
}

class RecorderStress : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "tracewick-XXXXXX";
    folder = mkdtemp(pattern.data());
    setenv("TRACEWICK_WRITES", GetParam(), 1);
  }
  void TearDown() override {
    recorder::stop();
    unsetenv("TRACEWICK_WRITES");
    fs::remove_all(folder);
  }

  void start(double budget = 0) const {
    recorder::start({.folder = folder,
                     .max_bytes = 64U << 10U,
                     .snapshot_bytes = 64U << 10U,
                     .budget = budget});
  }

  /// Fails unless the calls of every thread nest, and none has lost its name.
  [[nodiscard]] std::vector<std::unique_ptr<trace::Part>> read() const {
    std::vector<std::unique_ptr<trace::Part>> parts;
    trace::Progress progress;
    for (const trace::PartSource& source : readers::find_trace({&folder, 1})) {
      const trace::Part& part = *parts.emplace_back(source.open(1, progress));
      for (const trace::Track& track : part.processes.at(0).tracks) {
        std::vector<trace::Nanos> ends;
        part.for_each_slice(track, [&](const trace::Slice& slice) {
          ASSERT_NE(part.names[slice.name].text, "(unnamed)");
          if (part.names[slice.name].text == "range") return;
          while (!ends.empty() && ends.back() <= slice.start) ends.pop_back();
          ASSERT_TRUE(ends.empty() || slice.end <= ends.back());
          ends.push_back(slice.end);
        });
      }
    }
    return parts;
  }

  fs::path folder;
};

TEST_P(RecorderStress, EveryEventIsHeldOrCountedWhileTheRingWrapsUnderSnapshots) {
  start();
  stress([](int /*turn*/) {
    tw_snapshot(as_text(std::string_view("stress")));
    recorder::set_ended(true);
    recorder::set_ended(false);
  });
  recorder::stop();
  const std::unique_ptr<trace::Part> part = std::move(read().at(0));
  std::uint64_t held = 0;
  for (const trace::Track& track : part->processes[0].tracks) {
    part->for_each_slice(track, [&](const trace::Slice& slice) {
      held += slice.has(trace::flag::kClipped) ? 0 : 1;
    });
  }
  const std::uint64_t overwritten = part->losses.count("ring_overwritten");
  EXPECT_GT(overwritten, 0);
  EXPECT_EQ(held + overwritten, kThreads * kRounds * (kCalls + 2));
}

TEST_P(RecorderStress, PausesAndABudgetKeepTheStacksWhole) {
  start(0.0001);
  stress([](int turn) {
    tw_set_paused(turn % 4 == 3);
    tw_note_calibrated_operator(300 + turn, 100);
  });
  recorder::stop();
  EXPECT_GT(read().at(0)->losses.count("paused"), 0);
}

TEST_P(RecorderStress, RecordingsComeAndGo) {
  start();
  std::size_t recordings = 1;
  stress([&](int /*turn*/) {
    if (recordings == 10) return;
    recorder::stop();
    start();
    ++recordings;
  });
  recorder::stop();
  EXPECT_EQ(readers::find_trace({&folder, 1}).size(), recordings);
}

INSTANTIATE_TEST_SUITE_P(Writes, RecorderStress, ::testing::Values("mapped", "buffered"));

}  // namespace
}  // namespace tracewick
