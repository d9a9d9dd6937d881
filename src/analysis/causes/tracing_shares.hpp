#pragma once

#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

/// How much of a site's time was the cost of recording, going by the totals of its names.
class TracingShares {
 public:
  /// `names` is the table that the sites refer to.
  TracingShares(const Input& input, const trace::Names& names);

  [[nodiscard]] double of(const trace::Site& site) const;

 private:
  struct Shares {
    double total = 0;
    double self = 0;
  };

  std::vector<Shares> by_name_;
  double in_torch_ = 0;
};

}  // namespace tracewick::analysis
