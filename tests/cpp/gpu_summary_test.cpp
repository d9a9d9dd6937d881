#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "analysis/gpu/distribution.hpp"
#include "analysis/report.hpp"
#include "memory_part.hpp"

namespace tracewick::analysis::gpu {
namespace {

using enum trace::Category;
using trace::TrackKind;

class CountingPart : public testing::MemoryPart {
 public:
  void scan(const trace::Track& track, const trace::BatchSink& sink) const override {
    ++scans;
    MemoryPart::scan(track, sink);
  }
  mutable int scans = 0;
};

Tables analyse(std::unique_ptr<trace::Part> part) {
  trace::Progress progress;
  return report({{.open = [&part](unsigned, trace::Progress&) { return std::move(part); }}},
                progress);
}

/// The sum of the columns whose names start and end so, in each row. Fails on a negative one.
std::vector<Nanos> sums(const Tables& tables, std::string_view name, std::string_view prefix,
                        std::string_view suffix = "") {
  const Table& table = *std::ranges::find(tables, name, &Table::name);
  std::vector<Nanos> totals(table.size);
  std::vector<trace::Cell> cells;
  for (std::size_t at = 0; at < table.columns.size(); ++at) {
    if (!table.columns[at].name.starts_with(prefix) || !table.columns[at].name.ends_with(suffix))
      continue;
    for (std::size_t row = 0; row < totals.size(); ++row) {
      table.read(row, cells);
      if (std::holds_alternative<std::monostate>(cells[at])) continue;
      const Nanos value = std::get<std::int64_t>(cells[at]);
      EXPECT_GE(value, 0) << name << "." << table.columns[at].name;
      totals[row] += value;
    }
  }
  return totals;
}

Nanos total(const std::vector<Nanos>& values) { return std::reduce(values.begin(), values.end()); }

/// Slices that tie, overlap, take no time, precede their launch or share an id.
void fill_at_random(testing::MemoryPart& part, unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](unsigned limit) { return static_cast<unsigned>(random() % limit); };
  const auto time = [&](unsigned longest) {
    const Nanos start = below(300);
    return Interval{start, start + below(longest)};
  };
  for (int tid = 1; tid <= 6; ++tid) {
    part.add_track(tid <= 3 ? TrackKind::kThread : TrackKind::kStream, tid);
  }
  part.process().tracks.back().device = 1;
  const std::vector<std::pair<trace::Category, const char*>> host = {
      {kRuntimeCall, "cudaLaunchKernel"},
      {kRuntimeCall, "cudaMemcpy"},
      {kRuntimeCall, "cudaStreamSynchronize"},
      {kRuntimeCall, "cudaStreamWaitEvent"},
      {kOperator, "autograd::engine::node"},
      {kOperator, "aten::add"},
      {kFunction, "nn.Module: Net_0"},
      {kAnnotation, "enumerate(DataLoader)"},
      {kGarbageCollection, "gc"},
      {kAnnotation, "phase"}};
  for (int count = 0; count < 60; ++count) {
    const auto& [category, name] = host[below(host.size())];
    part.add(below(3), category, name, time(40), {.link = below(20)});
  }
  for (int count = 0; count < 25; ++count) {
    part.add(3 + below(3), below(4) == 0 ? kMemcpy : kKernel, below(4) == 0 ? "nccl" : "gemm",
             time(15), {.link = below(20)});
  }
  if (seed % 4 != 0) part.process().steps.list = {{0, {0, 90}}, {1, {90, 200}}, {2, {220, 340}}};
  part.process().steps.tid = 1;
}

TEST(GpuSummary, PartsSumExactlyWhateverTheTraceHolds) {
  for (unsigned seed = 0; seed < 2000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    auto part = std::make_unique<testing::MemoryPart>();
    fill_at_random(*part, seed);
    const Tables tables = analyse(std::move(part));
    for (const char* table : {"gpu", "gpu_steps"}) {
      // The prefix takes in `idle_ns` itself, beside its causes.
      std::vector<Nanos> twice = sums(tables, table, "idle_ns");
      for (Nanos& idle : twice) idle *= 2;
      EXPECT_EQ(sums(tables, table, "idle_"), twice);
    }
    EXPECT_EQ(total(sums(tables, "gpu_idle", "total_ns")), total(sums(tables, "gpu", "idle_ns")));

    std::vector<Nanos> path = sums(tables, "critical_path", "", "_ns");
    const std::vector<Nanos> starts = sums(tables, "critical_path", "start_ns");
    const std::vector<Nanos> lengths = sums(tables, "critical_path", "duration_ns");
    for (std::size_t at = 0; at < path.size(); ++at) path[at] -= starts[at] + lengths[at];
    EXPECT_EQ(path, lengths);
    std::vector<Nanos> steps = sums(tables, "steps", "", "_ns");
    for (std::size_t at = 0; at < steps.size(); ++at) {
      const Nanos length = sums(tables, "steps", "duration_ns")[at];
      const Nanos parts = steps[at] - sums(tables, "steps", "start_ns")[at] - length;
      EXPECT_TRUE(parts == length || parts == 0) << parts << " of " << length;
    }
    EXPECT_EQ(total(sums(tables, "critical_path_names", "total_ns")), total(lengths));
  }
}

TEST(GpuSummary, ScansNothingWithoutStreams) {
  CountingPart part;
  part.add(part.add_track(TrackKind::kThread, 1), kOperator, "aten::add", {0, 10});
  EXPECT_EQ(trace::gpu::read_activity(part, part.process()), nullptr);
  EXPECT_EQ(part.scans, 0);
}

TEST(Distribution, IsExactWhileSmallAndCloseAfterwards) {
  Distribution small;
  Distribution large;
  for (std::int64_t value = 1; value <= 100; ++value) small.add(1'000'003 * value);
  EXPECT_EQ(small.percentile(50), 50'000'150);
  EXPECT_EQ(small.percentile(95), 95'000'285);
  for (int copy = 0; copy < 1000; ++copy) large.merge(small);
  EXPECT_EQ(large.total(), 1000 * small.total());
  EXPECT_EQ(large.percentile(100), 100'000'300);
  EXPECT_LE(large.percentile(50), 50'000'150);
  EXPECT_GE(large.percentile(50), 49'900'000);
}

}  // namespace
}  // namespace tracewick::analysis::gpu
