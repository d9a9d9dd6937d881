#include "analysis/gpu/kernel_class.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "trace/names.hpp"
#include "trace/text.hpp"

namespace tracewick::analysis::gpu {
namespace {

struct Rule {
  std::string_view label;
  std::string_view words;  ///< Any of these, in lower case, with a space after each.
};

/// The first match wins: convolutions are often named after the GEMM that they become, and a
/// fused Triton kernel after every operator in it.
constexpr auto kRules = std::to_array<Rule>({
    {"matmul", "triton_tem_ "},
    {"elementwise", "triton_poi_ "},
    {"reduction", "triton_red_ triton_per_ "},
    {"attention", "attention attn fmha flash_fwd flash_bwd flash:: sdpa "},
    {"convolution",
     "convol conv1d conv2d conv3d _conv_ convfwd convbwd conv_fwd conv_bwd sp3asmconv fprop dgrad "
     "wgrad winograd scudnn igemm_ implicit_gemm im2col col2im fft2d "},
    {"matmul", "gemm gemv matmul cijk_ nvjet cublas bmm_ "},
    {"normalization", "norm bn_fw bn_bw softmax "},
    {"embedding", "embedding "},
    {"pooling", "pool "},
    {"elementwise", "elementwise multi_tensor_apply catarray optensor subtensorop "},
    {"reduction", "reduce scan sort topk "},
});

bool matches(const Rule& rule, std::string_view name) {
  for (std::string_view rest = rule.words; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    if (name.find(word) != std::string_view::npos) return true;
    rest.remove_prefix(word.size() + 1);
  }
  return false;
}

}  // namespace

std::string_view kernel_class(std::string_view kernel) {
  if (trace::meaning_of({trace::Category::kKernel, std::string(kernel)}).role ==
      trace::Role::kCommunication)
    return "communication";
  const std::string name = trace::lower_case(kernel);
  // The function's own name is a better guide than the types that follow it.
  const std::string_view whole = name;
  for (const std::string_view text : {whole.substr(0, whole.find('<')), whole}) {
    const auto* rule =
        std::ranges::find_if(kRules, [&](const Rule& r) { return matches(r, text); });
    if (rule != kRules.end()) return rule->label;
  }
  return "other";
}

}  // namespace tracewick::analysis::gpu
