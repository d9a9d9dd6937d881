#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "trace/ranks/job.hpp"
#include "writers/cut.hpp"

namespace tracewick::writers {

/// The processes of a trace that a cut keeps, on one clock. Their tables are known before any slice
/// is read.
class Selection {
 public:
  Selection(const trace::Trace& trace, const Cut& cut, const std::filesystem::path& output,
            trace::Progress& progress);

  [[nodiscard]] std::span<const Excerpt> excerpts() const { return excerpts_; }
  /// Covers the whole trace, whatever the cut.
  [[nodiscard]] const trace::ranks::Job& job() const { return job_; }
  /// The earliest time that is kept.
  [[nodiscard]] trace::Nanos start() const;
  /// The losses of the parts that are kept. `for_each_part` adds those that it finds on the way.
  [[nodiscard]] trace::Losses losses() const;

  using Visit = std::function<void(const trace::Part&, std::span<const Excerpt>)>;
  /// Visits each part that has excerpts, in order, and closes it. Call it once.
  void for_each_part(const Visit& visit);
  /// Moves the progress bar through the current part, by an estimate.
  void count_slice() {
    if (++slices_ % kSlicesPerAdvance == 0) advance();
  }
  [[nodiscard]] std::uint64_t slices() const { return slices_; }

 private:
  static constexpr std::uint64_t kSlicesPerAdvance = 1U << 16U;

  std::unique_ptr<trace::Part> reopen(std::size_t index, std::span<Excerpt> excerpts);
  void advance();

  const trace::Trace& trace_;
  trace::Progress& progress_;
  std::vector<std::unique_ptr<trace::Part>> still_open_;
  std::vector<trace::Losses> losses_;
  trace::ranks::Job job_;
  std::vector<Excerpt> excerpts_;
  std::uint64_t slices_ = 0;
  std::uint64_t progress_left_ = 0;
};

}  // namespace tracewick::writers
