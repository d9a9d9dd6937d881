#include "trace/operator_work.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <unordered_map>

#include "trace/operator_inputs.hpp"
#include "trace/spellings.hpp"

namespace tracewick::trace {
namespace {

using Inputs = std::span<const OperatorInput>;
using MaybeWork = std::optional<OperatorWork>;

double bytes_of(Inputs inputs) {
  double bytes = 0;
  for (const OperatorInput& input : inputs) bytes += input.bytes();
  return bytes;
}

bool has_tensors(Inputs inputs, std::size_t first, std::size_t count, std::size_t least_rank) {
  return inputs.size() >= first + count &&
         std::ranges::all_of(inputs.subspan(first, count), [=](const OperatorInput& input) {
           return input.sizes.size() >= least_rank && input.elements() > 0;
         });
}

/// The left matrix is the input at `kLeft`. With `kIsWeight` the right one is stored transposed.
template <std::size_t kLeft, bool kIsWeight = false>
MaybeWork matrix_product(Inputs inputs) {
  constexpr std::int64_t kSmallestForTensorCores = 64;
  constexpr std::int64_t kAlignedBytes = 16;
  if (!has_tensors(inputs, kLeft, 2, 1)) return std::nullopt;
  const OperatorInput& left = inputs[kLeft];
  const std::vector<std::int64_t>& right = inputs[kLeft + 1].sizes;
  const std::int64_t inner = left.sizes.back();
  const std::int64_t columns = kIsWeight ? right.front() : (right.size() == 1 ? 1 : right.back());
  // In a grouped product, each group of the left matrix has its own share of the right's columns.
  const bool shares_columns = !kIsWeight && left.sizes.size() == 3 && right.size() == 2;
  const double rows =
      left.elements() / static_cast<double>(inner * (shares_columns ? left.sizes[0] : 1));
  const double results = rows * static_cast<double>(columns);
  OperatorWork work{.flops = 2 * results * static_cast<double>(inner),
                    .bytes = bytes_of(inputs.first(kLeft + 2)) + (results * left.element_bytes),
                    .precision = left.precision};
  if (std::min(inner, columns) >= kSmallestForTensorCores && rows >= kSmallestForTensorCores &&
      left.element_bytes <= 2) {
    const auto odd = [&](std::int64_t size) {
      return size * left.element_bytes % kAlignedBytes == 0 ? 0 : size;
    };
    work.odd_columns = odd(columns);
    work.odd_inner_size = odd(inner);
  }
  return work;
}

/// Each weight is applied at each position of the output, or of the input if `is_transposed`.
OperatorWork one_convolution(const OperatorInput& input, const OperatorInput& weight,
                             const OperatorInput& output, bool is_transposed) {
  const OperatorInput& swept = is_transposed ? input : output;
  return {.flops = 2 * weight.elements() * swept.elements() / static_cast<double>(swept.sizes[1]),
          .bytes = (input.elements() + weight.elements() + output.elements()) * input.element_bytes,
          .precision = input.precision};
}

MaybeWork convolution(Inputs inputs) {
  enum Position : std::uint8_t {
    kInput,
    kWeight,
    kBias,
    kStride,
    kPadding,
    kDilation,
    kTransposed,
    kOutputPadding,
    kGroups
  };
  if (inputs.size() <= kGroups || !has_tensors(inputs, kInput, 2, 3)) return std::nullopt;
  const std::vector<std::int64_t>& weight = inputs[kWeight].sizes;
  if (weight.size() != inputs[kInput].sizes.size() ||
      std::ranges::any_of(inputs.subspan(kStride, kGroups - kStride + 1),
                          [](const OperatorInput& one) { return one.values.empty(); }))
    return std::nullopt;
  const bool is_transposed = inputs[kTransposed].values[0] != 0;
  OperatorInput output = inputs[kInput];
  output.sizes[1] = is_transposed ? weight[1] * inputs[kGroups].values[0] : weight[0];
  for (std::size_t at = 2; at < weight.size(); ++at) {
    const auto setting = [&](Position position) {
      const std::vector<std::int64_t>& values = inputs[position].values;
      return values[std::min(at - 2, values.size() - 1)];
    };
    const std::int64_t reach =
        (setting(kDilation) * (weight[at] - 1)) + 1 - (2 * setting(kPadding));
    const std::int64_t stride = std::max<std::int64_t>(1, setting(kStride));
    std::int64_t& size = output.sizes[at];
    size = is_transposed ? ((size - 1) * stride) + reach + setting(kOutputPadding)
                         : ((size - reach) / stride) + 1;
  }
  if (std::ranges::min(output.sizes) <= 0) return std::nullopt;
  return one_convolution(inputs[kInput], inputs[kWeight], output, is_transposed);
}

MaybeWork convolution_backward(Inputs inputs) {
  constexpr std::size_t kTransposed = 7;
  constexpr std::size_t kWanted = 10;  // The gradients of the input, the weight and the bias.
  if (inputs.size() <= kWanted || !has_tensors(inputs, 0, 3, 3) ||
      inputs[kTransposed].values.empty() || inputs[kWanted].values.size() < 2)
    return std::nullopt;
  OperatorWork work =
      one_convolution(inputs[1], inputs[2], inputs[0], inputs[kTransposed].values[0] != 0);
  const auto gradients =
      static_cast<double>(std::ranges::count(std::span(inputs[kWanted].values).first(2), 1));
  work.flops *= gradients;
  work.bytes *= gradients;
  return work;
}

/// A backward pass computes the scores again, and then four products.
template <bool kIsBackward>
MaybeWork attention(Inputs inputs) {
  constexpr std::size_t kQuery = kIsBackward ? 1 : 0;
  if (!has_tensors(inputs, kQuery, 3, 2)) return std::nullopt;
  const OperatorInput& query = inputs[kQuery];
  const std::vector<std::int64_t>& value = inputs[kQuery + 2].sizes;
  const auto query_width = static_cast<double>(query.sizes.back());
  const auto value_width = static_cast<double>(value.back());
  const double rows = query.elements() / query_width;
  const double scores = rows * static_cast<double>(value[value.size() - 2]);
  const double bytes =
      bytes_of(inputs.subspan(kQuery, 3)) + (rows * value_width * query.element_bytes);
  return OperatorWork{
      .flops = 2 * scores *
               (kIsBackward ? (3 * query_width) + (2 * value_width) : query_width + value_width),
      .bytes = kIsBackward ? 2 * bytes : bytes,
      .precision = query.precision};
}

/// For an operator that reads each input once. With `kHasOutput`, it also writes an output as large
/// as its largest input.
template <bool kHasOutput>
MaybeWork passes_over(Inputs inputs) {
  if (bytes_of(inputs) == 0) return std::nullopt;
  const OperatorInput& largest = *std::ranges::max_element(inputs, {}, &OperatorInput::bytes);
  return OperatorWork{.bytes = bytes_of(inputs) + (kHasOutput ? largest.bytes() : 0),
                      .precision = largest.precision};
}

MaybeWork embedding(Inputs inputs) {
  if (inputs.size() < 2 || !has_tensors(inputs, 0, 1, 2)) return std::nullopt;
  const double rows =
      inputs[1].elements() * static_cast<double>(inputs[0].sizes[1]) * inputs[0].element_bytes;
  return OperatorWork{.bytes = inputs[1].bytes() + (2 * rows), .precision = inputs[0].precision};
}

struct Formula {
  OperatorKind kind;
  MaybeWork (*work)(Inputs);
};

const Formula* formula_for(std::string_view name) {
  static const auto kFormulas = [] {
    using enum OperatorKind;
    std::unordered_map<std::string_view, Formula> all;
    const auto add = [&all](Formula formula, spellings::Words names) {
      for (const std::string_view one : names) all[one] = formula;
    };
    add({kMatrixProduct, matrix_product<0>},
        {"mm", "bmm", "mv", "dot", "vdot", "_int_mm", "_scaled_mm", "_scaled_mm_v2", "_grouped_mm",
         "_scaled_grouped_mm"});
    add({kMatrixProduct, matrix_product<1>},
        {"addmm", "baddbmm", "addbmm", "addmv", "_addmm_activation"});
    add({kMatrixProduct, matrix_product<0, true>}, {"mkldnn_linear", "mkldnn::_linear_pointwise"});
    add({kConvolution, convolution}, {"convolution"});
    add({kConvolution, convolution_backward}, {"convolution_backward"});
    add({kAttention, attention<false>},
        {"_scaled_dot_product_flash_attention", "_scaled_dot_product_efficient_attention",
         "_scaled_dot_product_cudnn_attention", "_scaled_dot_product_flash_attention_for_cpu",
         "_scaled_dot_product_fused_attention_overrideable"});
    add({kAttention, attention<true>},
        {"_scaled_dot_product_flash_attention_backward",
         "_scaled_dot_product_efficient_attention_backward",
         "_scaled_dot_product_cudnn_attention_backward",
         "_scaled_dot_product_flash_attention_for_cpu_backward",
         "_scaled_dot_product_fused_attention_overrideable_backward"});
    add({kSoftmax, passes_over<true>}, {"_softmax", "_safe_softmax"});
    add({kMemory, passes_over<true>}, {"add",
                                       "sub",
                                       "mul",
                                       "div",
                                       "neg",
                                       "abs",
                                       "pow",
                                       "exp",
                                       "log",
                                       "sqrt",
                                       "rsqrt",
                                       "sin",
                                       "cos",
                                       "reciprocal",
                                       "clamp",
                                       "clamp_min",
                                       "where",
                                       "masked_fill",
                                       "addcmul",
                                       "addcdiv",
                                       "lerp",
                                       "relu",
                                       "leaky_relu",
                                       "hardtanh",
                                       "gelu",
                                       "silu",
                                       "tanh",
                                       "sigmoid",
                                       "threshold_backward",
                                       "leaky_relu_backward",
                                       "hardtanh_backward",
                                       "gelu_backward",
                                       "silu_backward",
                                       "tanh_backward",
                                       "sigmoid_backward",
                                       "_log_softmax",
                                       "_softmax_backward_data",
                                       "_log_softmax_backward_data",
                                       "native_dropout",
                                       "native_dropout_backward",
                                       "native_layer_norm",
                                       "native_layer_norm_backward",
                                       "native_group_norm",
                                       "native_group_norm_backward",
                                       "native_batch_norm",
                                       "native_batch_norm_backward",
                                       "cudnn_batch_norm",
                                       "cudnn_batch_norm_backward",
                                       "miopen_batch_norm",
                                       "miopen_batch_norm_backward",
                                       "_fused_rms_norm",
                                       "_fused_rms_norm_backward"});
    add({kMemory, passes_over<false>},
        {"copy", "fill", "zero", "bernoulli", "sum", "mean", "amax", "linalg_vector_norm"});
    add({kMemory, embedding}, {"embedding"});
    return all;
  }();
  constexpr std::string_view kAten = "aten::";
  if (name.starts_with(kAten)) {
    name.remove_prefix(kAten.size());
  } else if (name.find("::") == std::string_view::npos) {
    return nullptr;
  }
  if (name.ends_with('_')) name.remove_suffix(1);  // It works in place.
  const auto found = kFormulas.find(name);
  return found == kFormulas.end() ? nullptr : &found->second;
}

}  // namespace

std::string_view label_of(OperatorKind kind) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"matmul", "convolution", "attention", "softmax", "memory"});
  return kKinds[static_cast<std::size_t>(kind)];
}

bool reads_sparse_tensor(std::string_view name) {
  return name == "aten::_values" || name == "aten::_indices" || name == "aten::_nnz" ||
         name == "aten::crow_indices" || name == "aten::ccol_indices";
}

std::optional<OperatorKind> kind_of_operator(std::string_view name) {
  const Formula* const formula = formula_for(name);
  return formula == nullptr ? std::nullopt : std::optional(formula->kind);
}

std::optional<OperatorWork> work_of(std::string_view name, const Details& details, DetailId id) {
  constexpr double kMostWork = 0x1p56;
  const Formula* const formula = formula_for(name);
  MaybeWork work = formula == nullptr ? std::nullopt : formula->work(inputs_of(details, id));
  if (!work || !(work->flops + work->bytes <= kMostWork)) return std::nullopt;
  work->kind = formula->kind;
  return work;
}

}  // namespace tracewick::trace
