#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "format/file.hpp"
#include "format/identity.hpp"
#include "trace/time.hpp"

namespace tracewick::pruning {

/// The file of a helper that has ended.
struct Helper {
  std::filesystem::path path;
  std::uint64_t bytes = 0;
  bool goes_last = false;  ///< It died, holds snapshots or requests, or has no recorded parent.
  trace::Nanos end = 0;
};

/// Follows the files that this host's processes write to a folder, and finds the ended helpers.
///
/// A helper is a process that has no steps and no process groups, and is not the first process of
/// its rank. Processes without a rank count as one rank here. An ended process's file is read once.
class Inventory {
 public:
  explicit Inventory(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Throws `std::filesystem::filesystem_error` if the folder cannot be listed.
  void refresh();

  /// In the order in which they should be pruned.
  [[nodiscard]] std::vector<Helper> ended_helpers() const;
  [[nodiscard]] std::uint64_t ended_bytes() const { return ended_bytes_; }
  /// The bytes of ended processes that would be helpers if they had no steps.
  [[nodiscard]] std::uint64_t ended_loop_bytes() const { return ended_loop_bytes_; }
  [[nodiscard]] std::uint64_t running_bytes() const { return running_bytes_; }
  /// The peak total size of the running processes' files.
  [[nodiscard]] std::uint64_t peak_running_bytes() const { return peak_running_bytes_; }

 private:
  enum class State : std::uint8_t { kUnread, kRunning, kEndedHelper, kEndedLoop, kKept, kForeign };
  struct Entry {
    State state = State::kUnread;
    std::uint32_t pid = 0;
    std::uint32_t parent_pid = 0;
    std::int64_t rank = format::kNoRank;
    std::int64_t start_ns = 0;
    std::uint64_t last_listed = 0;
    Helper file;
  };

  void list();
  void update(Entry& entry) const;
  void keep_first_of_each_rank();

  std::filesystem::path folder_;
  format::ProcessIdentity here_ = format::own_identity();
  std::map<std::string, Entry> entries_;  ///< By file name.
  std::uint64_t listings_ = 0;
  std::uint64_t ended_bytes_ = 0;
  std::uint64_t ended_loop_bytes_ = 0;
  std::uint64_t running_bytes_ = 0;
  std::uint64_t peak_running_bytes_ = 0;
};

}  // namespace tracewick::pruning
