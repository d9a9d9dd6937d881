#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace tracewick::guard_adapter {

struct Operation {
  const char* name = nullptr;  ///< Null if it is no collective.
  bool is_rooted = false;
  /// Gloo builds these from other work, behind a wrapper that has no time-out and no future.
  bool is_wrapped_by_gloo = false;
};

inline Operation describe(c10d::HookOpName operation) {
  using c10d::HookOpName;
  switch (operation) {
    case HookOpName::BROADCAST:
      return {"broadcast", true};
    case HookOpName::REDUCE:
      return {"reduce", true};
    case HookOpName::SCATTER:
      return {"scatter", true};
    case HookOpName::GATHER:
      return {"gather", true};
    case HookOpName::BARRIER:
      return {"barrier"};
    case HookOpName::ALLREDUCE:
    case HookOpName::ALLREDUCE_COALESCED:
      return {"all_reduce"};
    case HookOpName::ALLGATHER:
    case HookOpName::ALLGATHER_BASE:
    case HookOpName::ALLGATHER_COALESCED:
    case HookOpName::ALLGATHER_INTO_TENSOR_COALESCED:
      return {"all_gather"};
    case HookOpName::REDUCE_SCATTER:
    case HookOpName::REDUCE_SCATTER_BASE:
    case HookOpName::REDUCE_SCATTER_TENSOR_COALESCED:
      return {"reduce_scatter", false, true};
    case HookOpName::ALLTOALL:
    case HookOpName::ALLTOALL_BASE:
      return {"all_to_all"};
    default:
      return {};
  }
}

}  // namespace tracewick::guard_adapter
