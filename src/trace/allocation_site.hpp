#pragma once

// Finds where an allocation was made, from its stack. The recorder and the readers share this.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/stack_summary.hpp"

namespace tracewick::trace {

// The next two enums are stored in recordings, so add values only at the end.

enum class HolderCategory : std::uint8_t { kOther, kActivation, kParameter, kGradient, kOptimizer };

/// A part of a step.
enum class Phase : std::uint8_t {
  kOther,
  kData,
  kForward,
  kBackward,
  kOptimizer,
  kEvaluation,
  kCheckpoint
};

/// A block's presumed category, until its release or a look at the job's tensors corrects it.
constexpr HolderCategory first_category(Phase phase, bool joins_graph) {
  if (joins_graph) return HolderCategory::kActivation;
  if (phase == Phase::kBackward) return HolderCategory::kGradient;
  return phase == Phase::kOptimizer ? HolderCategory::kOptimizer : HolderCategory::kOther;
}

namespace spellings {

/// A memory snapshot's stacks mix Python's frames with those of C++, whose files may be `??`.
inline bool is_python_file(std::string_view file) {
  return file.ends_with(".py") || file.starts_with('<') || has_any(file, {"ipykernel_"});
}

inline Context context_of_native_frame(std::string_view function) {
  return has_any(function, {"torch::autograd::Engine::evaluate_function"}) ? Context::kBackward
                                                                           : Context::kOwn;
}

/// `aten::addmm` for `at::_ops::addmm::call(...)`, or nothing.
inline std::string operator_of_native_frame(std::string_view function) {
  constexpr std::string_view kPrefix = "at::_ops::";
  if (!function.starts_with(kPrefix)) return {};
  function.remove_prefix(kPrefix.size());
  return "aten::" + std::string(function.substr(0, function.find(':')));
}

}  // namespace spellings

/// Takes the frames of one stack, outermost first. Its results are positions in that stack.
class AllocationSite {
 public:
  void add(std::size_t position, FrameFacts frame, Role role) {
    if (frame.origin == Origin::kUser) users_.push_back(position);
    if (role == Role::kModule) module_ = position;
    makes_parameters_ = makes_parameters_ || role == Role::kModuleSetUp;
    if (frame.origin != Origin::kNone) {
      is_python_in_operator_ = is_python_in_operator_ || operation_.has_value();
      operation_.reset();
    } else if (frame.is_operator && !operation_) {
      operation_ = position;
    }
    enter(frame.context);
  }

  /// A forward pass inside a backward pass is a recomputation. Inside an optimiser, it is the
  /// closure.
  void enter(Context context) {
    const bool may_be_forward =
        phase_ == Phase::kOther || (phase_ == Phase::kOptimizer && context == Context::kForward);
    if (context == Context::kForward || context == Context::kBackward)
      recomputes_ = context == Context::kForward && phase_ == Phase::kBackward;
    if (context == Context::kForward || context == Context::kFunctional) {
      if (may_be_forward) phase_ = Phase::kForward;
    } else if (context == Context::kBackward) {
      phase_ = Phase::kBackward;
    } else if (context == Context::kOptimizer) {
      if (phase_ != Phase::kCheckpoint) phase_ = Phase::kOptimizer;
    } else if (context == Context::kData || context == Context::kLoaderRestart) {
      phase_ = Phase::kData;
    } else if (context == Context::kCheckpoint) {
      phase_ = Phase::kCheckpoint;
    }
  }

  /// A custom autograd function turns gradients off too, and is no evaluation.
  [[nodiscard]] Phase phase(bool has_gradients_on = true) const {
    const bool evaluates = !has_gradients_on && !is_python_in_operator_;
    return phase_ == Phase::kForward && evaluates ? Phase::kEvaluation : phase_;
  }
  /// The best guess from the stack alone.
  [[nodiscard]] HolderCategory category() const {
    if (makes_parameters_ && phase_ == Phase::kOther) return HolderCategory::kParameter;
    return first_category(phase_, recomputes_);
  }
  /// The user's innermost functions, outermost first.
  [[nodiscard]] std::span<const std::size_t> users() const {
    return std::span(users_).last(std::min(users_.size(), kMostSiteFrames));
  }
  [[nodiscard]] std::optional<std::size_t> module() const { return module_; }
  /// The outermost operator under the innermost Python frame.
  [[nodiscard]] std::optional<std::size_t> operation() const { return operation_; }

 private:
  std::vector<std::size_t> users_;
  std::optional<std::size_t> module_;
  std::optional<std::size_t> operation_;
  Phase phase_ = Phase::kOther;
  bool is_python_in_operator_ = false;
  bool recomputes_ = false;
  bool makes_parameters_ = false;
};

}  // namespace tracewick::trace
