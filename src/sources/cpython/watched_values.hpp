#pragma once

// `--watch [WHERE:]NAME[.ATTRIBUTE...]`: variables of the job as counters.

#include <string>
#include <vector>

#include "sources/cpython/frames.hpp"

namespace tracewick::cpython {

void set_watched_values(const std::vector<std::string>& texts);
bool has_watched_values(PyCodeObject* code);
/// `frame` may be null.
void sample_at_return(PyFrameObject* frame);
/// Samples the globals, and the variables of the functions that this thread is in.
void sample_at_step() noexcept;
/// Takes a last sample, and returns the patterns that were looked for earlier but never found.
std::vector<std::string> finish_watching();

}  // namespace tracewick::cpython
