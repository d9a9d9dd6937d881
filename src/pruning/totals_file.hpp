#pragma once

#include <filesystem>
#include <map>

#include "analysis/host_sweep.hpp"
#include "format/file.hpp"

namespace tracewick::pruning {

/// All that is kept of processes whose files are deleted.
struct Remains {
  struct OfName {
    analysis::CallTotals totals;
    bool was_muted = false;
  };
  std::map<trace::Name, OfName> names;
  trace::Losses losses;
};

/// Writes them as the recording of a process without events, on the host and clock of `like`.
/// Throws `trace::FileError`.
void write_totals_file(const std::filesystem::path& path, const Remains& remains,
                       const format::FileHeader& like);

}  // namespace tracewick::pruning
