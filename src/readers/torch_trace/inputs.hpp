#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "readers/json/value.hpp"
#include "trace/compiling.hpp"

namespace tracewick::readers::torch_trace {

/// Finds the shapes of a frame's inputs. Dynamo describes each tensor and its source when it first
/// meets it, and tells only in the finished graph which sizes became symbols.
class Inputs {
 public:
  void add_tensor(const json::Value& tensor);
  /// Until there is a graph, the compilation's shape lists all tensors met so far.
  void add_source(const json::Value& source, trace::Compilation& compilation);
  void add_graph(const json::Value& sizes, std::string_view code, trace::Compilation& compilation);
  /// A standalone compile has no sources, only the annotations in AOTAutograd's graph.
  void add_annotated(std::string_view code, trace::Compilation& compilation);

 private:
  struct Tensor {
    std::string name;
    std::string sizes;
    bool is_parameter = false;
  };

  void show(const std::string& name, const std::string& sizes, std::string& shape);

  std::map<std::pair<std::int64_t, std::int64_t>, Tensor> by_id_;
  std::map<std::string, Tensor> by_argument_;
  std::size_t shown_ = 0;
  bool has_graph_ = false;
};

}  // namespace tracewick::readers::torch_trace
