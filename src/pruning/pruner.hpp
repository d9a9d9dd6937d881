#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "pruning/inventory.hpp"
#include "pruning/remains.hpp"

namespace tracewick::pruning {

/// Keeps a live job's folder from growing with every helper process that comes and goes.
///
/// Once the files of this host's ended helpers exceed `limit` bytes, the oldest are replaced by one
/// file of their totals. If the job writes faster than the pruner can read, the limit wins: files
/// are deleted unread, and counted as dropped. Several pruners may share a folder. The functions
/// throw if the folder cannot be changed.
class Pruner {
 public:
  /// `interval_seconds` is the time between looks at the folder while files are being read.
  Pruner(const std::filesystem::path& folder, std::uint64_t limit, double interval_seconds);

  /// Replaces a few files, if the folder is over its limit. False if there was nothing to do.
  bool prune_some();
  /// Brings the folder within its limit, on all cores. After `seconds` it reads no further file.
  void prune_all(double seconds);

  [[nodiscard]] std::uint64_t dropped() const { return dropped_; }
  /// The size of the ended helpers' files at the last scan.
  [[nodiscard]] std::uint64_t ended_bytes() const { return inventory_.ended_bytes(); }
  /// The size of the ended processes' files that are kept only because they have steps.
  [[nodiscard]] std::uint64_t ended_loop_bytes() const { return inventory_.ended_loop_bytes(); }

 private:
  void drop_if_behind(std::span<const Helper> being_read);
  void replace(std::span<const Helper> helpers, Remains remains);

  std::filesystem::path folder_;
  std::string name_;  ///< Of the file of totals, without its suffix.
  std::uint64_t limit_;
  std::chrono::duration<double> interval_;
  Inventory inventory_;
  std::uint64_t dropped_ = 0;
};

}  // namespace tracewick::pruning
