#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "analysis/host_sweep.hpp"
#include "readers/wick/wick.hpp"

namespace tracewick::pruning {

/// All that is kept of processes whose files are deleted.
struct Remains {
  struct OfName {
    analysis::CallTotals totals;
    bool was_muted = false;
  };
  std::map<trace::Name, OfName> names;
  trace::Losses losses;

  void merge(const Remains& other);
};

/// These two throw `trace::FileError`.
std::unique_ptr<trace::Part> open_recording(const std::filesystem::path& path,
                                            readers::wick::Depth depth);
Remains read_totals(const std::filesystem::path& path);

/// What is known of a process without reading its events: its losses, and that its calls are gone.
Remains without_totals(const std::filesystem::path& path);

}  // namespace tracewick::pruning
