#pragma once

#include <memory>
#include <span>

#include "trace/part.hpp"
#include "trace/ranks/clock_fit.hpp"

namespace tracewick::trace::ranks {

/// The same trace, whose parts open with all their times on one clock. With several parts this
/// opens each once to find the corrections, and adds that work to `progress`.
Trace aligned(const Trace& trace, Progress& progress);

/// The part with one correction applied to each of its processes.
std::unique_ptr<Part> corrected(std::unique_ptr<Part> part,
                                std::span<const Correction> corrections);
void correct(Process& process, const Correction& correction);

}  // namespace tracewick::trace::ranks
