#pragma once

#include <cstdint>
#include <filesystem>

#include "trace/part.hpp"
#include "writers/cut.hpp"

namespace tracewick::writers {

enum class Format : std::uint8_t { kPerfetto, kChrome, kChromeGzip, kFolded };

struct Exported {
  std::size_t processes = 0;
  std::uint64_t slices = 0;
  trace::Losses losses;
};

/// Throws `FileError`, and then leaves `output` as it was.
Exported export_trace(const trace::Trace& trace, const Cut& cut, Format format,
                      const std::filesystem::path& output, trace::Progress& progress);

}  // namespace tracewick::writers
