#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "trace/part.hpp"

namespace tracewick::readers::wick {

enum class Depth : std::uint8_t {
  kWhole,
  kOutline,  ///< Processes, steps and losses, but as a rule no tracks: always quick.
  kPresent,  ///< Only the slices still open, and the latest steps and collectives: quick too.
};

/// One source for each file, in the order in which the processes started.
trace::Trace sources_for(std::span<const std::filesystem::path> files, Depth depth = Depth::kWhole);

}  // namespace tracewick::readers::wick
