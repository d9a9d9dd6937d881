#pragma once

#include "sources/cpython/reference.hpp"

namespace tracewick::cpython {

/// Measures what recording adds to a Python call in this process, in about 0.1 ms.
class CallCost {
 public:
  /// Before the hooks are installed.
  CallCost();
  /// After. Tells the recorder the difference.
  void measure_recorded();

 private:
  double time_per_call();

  Reference loop_;
  double plain_ns_ = 0;
};

}  // namespace tracewick::cpython
