#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace tracewick::readers::torch_trace {

/// What one graph asks of its inputs. A log lacks the values of a recompiled call, so the guards
/// of the graph that was made for it stand for them. job/compiling/recompiles.py has the same
/// rules.
class Guards {
 public:
  /// `tree` is the payload of `dynamo_cpp_guards_str`.
  explicit Guards(std::string_view tree);

  /// In how many ways the call behind `later` differs from this graph, for which torch has told
  /// only the first, `failure`. `later` is null if that call got no graph.
  [[nodiscard]] std::size_t distance(const Guards* later, std::string_view failure) const;

 private:
  struct Demand {
    std::string kind;  ///< Shared by alike demands, such as `training` in every layer of a model.
    std::string value;
    bool is_open = false;  ///< A symbolic size, or any value of a type.
    std::string guard;     ///< As a failure would quote it. Empty for a tensor's.
  };

  void add(std::string_view guard);
  void add_tensor(std::string_view arguments);

  std::map<std::string, Demand> demands_;  ///< By their subject.
  std::set<std::string> bounds_;           ///< On symbolic sizes.
};

}  // namespace tracewick::readers::torch_trace
