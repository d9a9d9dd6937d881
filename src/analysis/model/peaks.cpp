#include "analysis/model/peaks.hpp"

#include <algorithm>
#include <array>

#include "trace/spellings.hpp"

namespace tracewick::analysis::model {
namespace {

/// In TFLOP/s and TB/s. 0 is unknown or absent.
struct Peaks {
  std::string_view model, variant;
  double fp32, tf32, half, fp8, bandwidth;
};

/// The first entry that matches the GPU's name is used.
constexpr auto kPeaks = std::to_array<Peaks>({
    {"GB300", "", 80, 1250, 2500, 5000, 8},
    {" B200", "", 75, 1125, 2250, 4500, 7.7},
    {" H200", "NVL", 0, 0, 0, 0, 0},
    {" H200", "", 67, 494.5, 989.5, 1979, 4.8},
    {" H100", "NVL", 0, 0, 835, 0, 0},
    {" H100", "PCIe", 0, 0, 756, 0, 0},
    {" H100", "", 67, 494.5, 989.5, 1979, 3.35},
    {"A100-SXM4-80GB", "", 19.5, 156, 312, 0, 2.039},
    {"A100-", "", 19.5, 156, 312, 0, 0},
    {"A100 ", "", 19.5, 156, 312, 0, 0},
    {" L40S", "", 0, 0, 362, 0, 0.864},
    {"MI355X", "", 157.3, 0, 2516.6, 5033.2, 8},
    {"MI350X", "", 144.2, 0, 2309.6, 4614, 8},
    {"MI300A", "", 122.6, 490.3, 980.6, 1961.2, 5.3},
    {"MI300X", "", 163.4, 653.7, 1307.4, 2614.9, 5.3},
    {"MI250X", "", 0, 0, 191.5, 0, 0},
});

const Peaks* peaks_of(std::string_view gpu) {
  using trace::spellings::has_any;
  if (has_any(gpu, {"MIG"})) return nullptr;  // A MIG instance is only part of a GPU.
  const auto* const found = std::ranges::find_if(kPeaks, [gpu](const Peaks& one) {
    return has_any(gpu, {one.model}) && has_any(gpu, {one.variant});
  });
  return found == kPeaks.end() ? nullptr : found;
}

std::optional<double> from_tera(double value) {
  return value == 0 ? std::nullopt : std::optional(value * 1e12);
}

}  // namespace

std::optional<double> peak_flops(std::string_view gpu, std::string_view precision) {
  const Peaks* const peaks = peaks_of(gpu);
  if (peaks == nullptr) return std::nullopt;
  if (precision == "fp32") return from_tera(peaks->fp32);
  if (precision == "tf32") return from_tera(peaks->tf32);
  if (precision == "fp8") return from_tera(peaks->fp8);
  return from_tera(precision == "bf16" || precision == "fp16" ? peaks->half : 0);
}

std::optional<double> peak_bandwidth(std::string_view gpu) {
  const Peaks* const peaks = peaks_of(gpu);
  return peaks == nullptr ? std::nullopt : from_tera(peaks->bandwidth);
}

}  // namespace tracewick::analysis::model
