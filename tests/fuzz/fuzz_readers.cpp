// Writes an input's files to a folder and uses them as the commands do. The only acceptable
// failure is a `FileError`.

#include <sched.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "analysis/diff/diff.hpp"
#include "analysis/report.hpp"
#include "analysis/status/status.hpp"
#include "analysis/view/picture.hpp"
#include "analysis/view/viewer.hpp"
#include "inputs.hpp"
#include "invariants.hpp"
#include "readers/formats.hpp"
#include "readers/json/limits.hpp"
#include "readers/open.hpp"
#include "trace/error.hpp"
#include "writers/arrow/event_tables.hpp"
#include "writers/export.hpp"

namespace tracewick::fuzz {
namespace {

namespace fs = std::filesystem;
using readers::wick::Depth;
using writers::Format;

/// An input, on disk.
class Case {
 public:
  explicit Case(std::string_view input) : files_(files_in(input)) {
    fs::create_directories(folder_ / "trace");
    for (const std::string& file : files_) {
      path_ = folder_ / "trace" / ("rank" + std::to_string(&file - files_.data()));
      std::ofstream(path_, std::ios::binary) << file;
    }
    if (files_.size() > 1) path_ = path_.parent_path();
  }
  Case(const Case&) = delete;
  Case& operator=(const Case&) = delete;
  ~Case() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  void report() { check(analysis::report(open(), progress_)); }
  void diff() { check(analysis::diff({open()}, {open()}, progress_)); }
  void perfetto() { write({}, Format::kPerfetto); }
  void folded() { write({}, Format::kFolded); }
  void cut() { write({.steps = {{1, 2}}}, Format::kChrome); }

  void status() {
    check(analysis::status::status(open(Depth::kPresent), progress_));
    check(analysis::outline(open(Depth::kOutline)));
  }

  void round_trip() {
    path_ = write({}, Format::kChrome);
    report();
  }

  void tables() {
    const auto all =
        std::make_shared<writers::arrow::EventTables>(open(), std::make_shared<trace::Progress>());
    for (const writers::arrow::Table& table : all->tables()) table.scan([](const auto&) {});
  }

  void view() {
    namespace view = analysis::view;
    view::Viewer viewer;
    check(analysis::report(viewer.watch(open()), progress_));
    viewer.finish();
    check(viewer.calls().tables(100));
    const view::Index& index = viewer.index();
    const view::Matches matches(index, "a");
    std::vector<std::size_t> lanes(index.lanes().size());
    std::iota(lanes.begin(), lanes.end(), 0);
    view::activity(index, 10);
    view::picture_of(index, lanes, {index.time(), index.time().length() / 100}, matches);
    if (const auto found = longest_match(index, matches)) {
      linked_to(index, *found);
      next_match(index, matches, found->place);
      previous_match(index, matches, found->place);
    }
  }

  /// The paths that only a large file takes: many batches, threads, and rows on disk.
  void in_small_pieces() {
    if (readers::content_of(path_) == readers::Content::kRecording) return status();
    try {
      const readers::ImportOptions options{{2, 40 + (files_.front().size() % 997)}, 0};
      check_invariants(*readers::read_import(readers::json::memory_input(files_.front()), options));
    } catch (const readers::json::BadInput&) {
      return;
    }
  }

 private:
  trace::Trace open(Depth depth = Depth::kWhole) {
    trace::Trace sources = readers::find_trace({&path_, 1}, depth);
    for (trace::PartSource& source : sources) {
      source.open = [unchecked = source.open](unsigned threads, trace::Progress& progress) {
        std::unique_ptr<trace::Part> part = unchecked(threads, progress);
        check_invariants(*part);
        return part;
      };
    }
    return sources;
  }

  fs::path write(const writers::Cut& cut, Format format) {
    fs::path output = folder_ / "exported";
    writers::export_trace(open(), cut, format, output, progress_);
    return output;
  }

  /// Python refuses text that is not UTF-8.
  static void check(const analysis::Tables& tables) {
    for (const analysis::Table& table : tables) {
      std::vector<trace::Cell> row;
      for (std::size_t at = 0; at < table.size; ++at) {
        table.read(at, row);
        for (const trace::Cell& cell : row) {
          const auto* const text = std::get_if<std::string_view>(&cell);
          require(text == nullptr || trace::valid_utf8(*text) == *text, "tables hold UTF-8");
        }
      }
    }
  }

  fs::path folder_ = fs::temp_directory_path() / ("tracewick-fuzz-" + std::to_string(getpid()));
  std::vector<std::string> files_;
  fs::path path_;
  trace::Progress progress_;
};

constexpr auto kUses = std::to_array({&Case::report, &Case::diff, &Case::perfetto, &Case::report,
                                      &Case::folded, &Case::cut, &Case::status, &Case::round_trip,
                                      &Case::tables, &Case::view, &Case::in_small_pieces});

}  // namespace
}  // namespace tracewick::fuzz

/// On one core the commands start no threads, which take longer than a small input.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  return sched_setaffinity(0, sizeof one, &one);
}

/// The size chooses the use, so that the fuzzer meets them all and a kept input repeats its own.
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using tracewick::fuzz::kUses;
  tracewick::fuzz::Case one({bytes, size});
  try {
    (one.*kUses[size % kUses.size()])();
  } catch (const tracewick::trace::FileError&) {
    return 0;
  }
  return 0;
}
