#pragma once

// torch's tensors through its Python types, so that no adapter is needed. Neither a subclass nor
// a mode of the job's sees these questions, and none of them waits for a device.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sources/cpython/reference.hpp"

namespace tracewick::cpython {

/// Nothing unless it is a tensor that can be asked: `Tensor(float32, [2, 3], cuda:0)`.
std::optional<std::string> describe_tensor(PyObject* object);
/// `[2, 3]`, or `?`.
std::string describe_shape(PyObject* object);
/// Empty unless it is a tensor that has plain sizes.
std::vector<std::int64_t> tensor_sizes(PyObject* object);

struct TensorMemory {
  std::uint64_t address = 0;  ///< Of its storage's first byte, or 0.
  bool requires_gradient = false;
  bool is_shared = false;  ///< With C++, such as a graph, which keeps its Python object alive too.
  Reference gradient;      ///< Of a leaf.
};
/// For a `DTensor`, that of its local shard.
TensorMemory tensor_memory(PyObject* object);

/// Its `grad_fn`, or null.
Reference graph_of(PyObject* object);

/// Nothing unless it is a tensor of one element on the CPU.
std::optional<double> tensor_value(PyObject* object);

}  // namespace tracewick::cpython
