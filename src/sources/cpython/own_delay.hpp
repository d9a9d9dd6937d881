#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "sources/cpython/calls.hpp"

namespace tracewick::cpython {

/// An interval in which we hold up the job, recorded as a phase and as a call of that name.
///
/// If it falls inside an import, the import and its open calls are recorded in two parts, before
/// and after the delay.
class OwnDelay {
 public:
  explicit OwnDelay(std::string name) : name_(std::move(name)) {}

  void begin();
  void end();

 private:
  void interrupt_import();

  std::string name_;
  std::uint32_t phase_ = 0;
  bool is_in_import_ = false;
  std::vector<OpenCall> interrupted_;  ///< Innermost first.
};

}  // namespace tracewick::cpython
