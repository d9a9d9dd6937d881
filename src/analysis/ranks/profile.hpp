#pragma once

// Reads a part again to find what one process did at given times. The question and the answer are
// both plain data.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trace/fields.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis::ranks {

struct Question {
  std::uint32_t part = 0;
  std::uint32_t position = 0;            ///< Among the part's processes.
  std::vector<trace::Interval> windows;  ///< On the process's own clock, in order, not overlapping.
  TRACEWICK_FIELDS(part, position, windows)
};

struct NameTime {
  trace::Name name;
  trace::Nanos time = 0;    ///< Within the windows, with its callees.
  std::uint32_t depth = 0;  ///< On the stack, during its longest call.
  trace::Nanos in_callees = 0;
  TRACEWICK_FIELDS(name, time, depth, in_callees)
};

struct Compiling {
  trace::Name function;
  std::optional<std::string> recompile_reason;
  trace::Nanos time = 0;
  TRACEWICK_FIELDS(function, recompile_reason, time)
};

struct Profile {
  bool is_known = false;         ///< False if the part could not be read again.
  std::vector<NameTime> host;    ///< Of the loop's thread, and of what that waits for.
  std::vector<NameTime> device;  ///< Without communication.
  trace::Nanos device_busy = 0;

  std::vector<Compiling> compilations;
  TRACEWICK_FIELDS(is_known, host, device, device_busy, compilations)
};

Profile answer(const trace::Part& part, const Question& question);

}  // namespace tracewick::analysis::ranks
