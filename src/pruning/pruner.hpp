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
/// Once the helpers that have ended on this host take more than `limit` bytes, the oldest are
/// replaced by one file of their totals. That means reading them, which can be slower than the job
/// writes. The size then comes first, and files are dropped: deleted unread, and counted.
/// Several pruners may share a folder. Their functions throw if it cannot be changed.
class Pruner {
 public:
  /// `interval_seconds` is the time between looks at the folder while files are being read.
  Pruner(const std::filesystem::path& folder, std::uint64_t limit, double interval_seconds);

  /// Replaces a few files, if the folder is over its limit. False if there was nothing to do.
  bool prune_some();
  /// Brings the folder within its limit, on all cores. After `seconds` it reads no further file.
  void prune_all(double seconds);

  [[nodiscard]] std::uint64_t dropped() const { return dropped_; }
  /// What the ended helpers took at the last look.
  [[nodiscard]] std::uint64_t ended_bytes() const { return inventory_.ended_bytes(); }
  /// What other ended processes took, which are kept only because they have steps.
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
