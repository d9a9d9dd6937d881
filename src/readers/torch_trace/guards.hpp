#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace tracewick::readers::torch_trace {

/// The guards of one graph. A log lacks the input values of a recompiled call, so the guards of the
/// graph compiled for that call stand in for them. job/compiling/recompiles.py has the same rules.
class Guards {
 public:
  /// `tree` is the payload of `dynamo_cpp_guards_str`.
  explicit Guards(std::string_view tree);

  /// Counts the ways in which a later call differs from this graph. torch reports only the first,
  /// `failure`. `later` has the guards of that call's graph, and is null if the call got no graph.
  [[nodiscard]] std::size_t distance(const Guards* later, std::string_view failure) const;

 private:
  struct Demand {
    std::string kind;  ///< Equal for similar demands, such as `training` in every layer of a model.
    std::string value;
    bool is_open = false;  ///< A symbolic size, or any value of a type.
    std::string guard;     ///< As a failure would quote it. Empty for a tensor's guard.
  };

  void add(std::string_view guard);
  void add_tensor(std::string_view arguments);

  std::map<std::string, Demand> demands_;  ///< By their subject.
  std::set<std::string> bounds_;           ///< On symbolic sizes.
};

}  // namespace tracewick::readers::torch_trace
