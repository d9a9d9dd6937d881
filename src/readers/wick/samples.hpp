#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "format/estimates.hpp"
#include "format/samples.hpp"
#include "readers/wick/clock_map.hpp"
#include "trace/samples.hpp"
#include "trace/steps.hpp"

namespace tracewick::readers::wick {

class NameMap;

/// Gathers the sampler's figures and the sizes of batches.
class SampleRecords {
 public:
  /// False for a record of another type.
  bool add(unsigned type, std::string_view payload);

  /// Leaves out the sites, which need names. `add_sites` adds them.
  [[nodiscard]] trace::Samples resolve(const ClockMap& clock) const;
  void add_sites(const NameMap& ids, const trace::Names& names, trace::Samples& samples) const;
  [[nodiscard]] const std::vector<format::SampledStack>& stored_stacks() const { return stacks_; }
  [[nodiscard]] std::vector<trace::SampledStack> stacks(
      const ClockMap& clock, const std::function<trace::Name(format::NameId)>& name_of) const;
  /// The batch sizes of the latest steps.
  [[nodiscard]] std::vector<trace::Batch> batches(const ClockMap& clock,
                                                  const trace::Steps& steps) const;

 private:
  struct Pass {
    format::Ticks time = 0;
    std::array<std::int64_t, format::kMostBatchDimensions> sizes{};
    std::size_t dimensions = 0;
  };

  std::unique_ptr<format::SampleFigures> figures_;
  std::vector<format::SampledStack> stacks_;
  std::vector<Pass> passes_;
};

}  // namespace tracewick::readers::wick
