#pragma once

// The parts of HIP, roctracer 4 and rocprofiler-sdk 1 that we use. Records are declared up to their
// last field of interest. tests/gpu/rocm_abi.cpp compiles all this against AMD's headers.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "sources/gpu/library.hpp"

namespace tracewick::rocm {

using gpu::Function;
using std::size_t;
using std::uint32_t;
using std::uint64_t;

struct Hip {
  gpu::Library library;
  Function<int(int*)> hipGetDeviceCount = library.need("hipGetDeviceCount");
  Function<int(int, unsigned*, int*)> hipDevicePrimaryCtxGetState =
      library.need("hipDevicePrimaryCtxGetState");
  Function<int(int)> hipSetDevice = library.need("hipSetDevice");
  Function<int()> hipDeviceSynchronize = library.need("hipDeviceSynchronize");
};

/// The same numbers in both tracers.
enum Roctx : std::uint8_t { kMark, kPush, kPop, kStart, kStop };

namespace tracer {

inline constexpr uint32_t kVersion = 4;
inline constexpr uint32_t kWorkDomain = 2;
inline constexpr uint32_t kCallDomain = 3;
inline constexpr uint32_t kRoctxDomain = 6;
inline constexpr uint32_t kDispatch = 0;
inline constexpr uint32_t kCopy = 1;

struct Record {
  uint32_t domain;
  uint32_t kind;  ///< For work, an OpenCL command type.
  uint32_t operation;
  uint64_t correlation;
  uint64_t start;
  uint64_t end;
  uint32_t device;  ///< For a call, the process.
  uint32_t thread;  ///< For a call only.
  uint64_t queue;
  union {
    uint64_t bytes;
    const char* kernel_name;
  };
};

struct RoctxData {
  const char* message;
  uint64_t range;
};

struct Pool {
  uint32_t mode;
  size_t bytes;
  void* allocate;
  void* allocator_data;
  void (*deliver)(const char* begin, const char* end, void* data);
  void* data;
};

using Callback = void (*)(uint32_t domain, uint32_t operation, const void* details, void* data);

struct Api {
  gpu::Library library;
  Function<uint32_t()> roctracer_version_major = library.need("roctracer_version_major");
  Function<int(uint64_t*)> roctracer_get_timestamp = library.need("roctracer_get_timestamp");
  Function<const char*(uint32_t, uint32_t, uint32_t)> roctracer_op_string =
      library.need("roctracer_op_string");
  Function<int(uint32_t, const char*, uint32_t*, uint32_t*)> roctracer_op_code =
      library.need("roctracer_op_code");
  Function<int(uint32_t, void*)> roctracer_set_properties =
      library.need("roctracer_set_properties");
  Function<int(const Pool*, void**)> roctracer_open_pool_expl =
      library.need("roctracer_open_pool_expl");
  Function<int(uint32_t, void*)> roctracer_enable_domain_activity_expl =
      library.need("roctracer_enable_domain_activity_expl");
  Function<int(uint32_t)> roctracer_disable_domain_activity =
      library.need("roctracer_disable_domain_activity");
  Function<int(uint32_t, uint32_t)> roctracer_disable_op_activity =
      library.need("roctracer_disable_op_activity");
  Function<int(uint32_t, Callback, void*)> roctracer_enable_domain_callback =
      library.need("roctracer_enable_domain_callback");
  Function<int(uint32_t)> roctracer_disable_domain_callback =
      library.need("roctracer_disable_domain_callback");
  Function<int(void*)> roctracer_flush_activity_expl =
      library.need("roctracer_flush_activity_expl");
  Function<int(const Record*, const Record**)> roctracer_next_record =
      library.need("roctracer_next_record");
  Function<void()> roctracer_start = library.need("roctracer_start");
};

}  // namespace tracer

namespace sdk {

// As major * 10000 + minor * 100 + patch. Before 1.0, correlation ids had another size.
inline constexpr uint32_t kVersion1 = 10000;
inline constexpr uint32_t kVersion2 = 20000;

inline constexpr int kLossless = 2;
inline constexpr uint32_t kTracingCategory = 1;
inline constexpr int kAgentVersion = 1;
inline constexpr uint32_t kGpuAgent = 2;
inline constexpr int kEnter = 1;
inline constexpr int kKernelSymbolOperation = 2;
inline constexpr int kEnqueueOperation = 1;

inline constexpr int kCallCallbacks = 5;
inline constexpr int kRoctxCallbacks = 7;
inline constexpr int kCodeObjectCallbacks = 10;
inline constexpr int kDispatchCallbacks = 12;
inline constexpr int kCallRecords = 5;
inline constexpr int kCopyRecords = 10;
inline constexpr int kDispatchRecords = 11;

struct Header {
  uint32_t category;
  uint32_t kind;
  const void* record;
};

struct CallRecord {
  uint64_t size;
  int kind;
  int operation;
  uint64_t correlation;
  uint64_t external;
  uint64_t ancestor;
  uint64_t start;
  uint64_t end;
  uint64_t thread;
};

/// What dispatches and copies begin with.
struct Work {
  uint64_t size;
  int kind;
  int operation;
  uint64_t correlation;
  uint64_t external;
  uint64_t thread;
  uint64_t start;
  uint64_t end;
};

struct DispatchInfo {
  uint64_t unused_size;
  uint64_t agent;
  uint64_t queue;
  uint64_t kernel;
  uint64_t id;  ///< Counts up.
  uint32_t unused_private_bytes;
  uint32_t shared_bytes;
  std::array<uint32_t, 3> block;
  std::array<uint32_t, 3> threads;  ///< The total, whereas CUDA's grid counts blocks.
};

struct DispatchRecord {
  Work work;
  DispatchInfo dispatch;
};

/// The details of a dispatch's callback.
struct DispatchData {
  uint64_t size;
  std::array<uint64_t, 2> unused_times;
  DispatchInfo dispatch;
};

struct CopyRecord {
  Work work;
  uint64_t target_agent;
  uint64_t source_agent;
  uint64_t bytes;
};

struct Agent {
  uint64_t size;
  uint64_t id;
  uint32_t type;
  std::array<uint32_t, 67> unused;
  uint32_t number;  ///< Among the agents of its type.
};

struct Event {
  uint64_t context;
  uint64_t thread;
  uint64_t correlation;
  std::array<uint64_t, 2> unused_correlations;
  int kind;
  int operation;
  int phase;
  const void* details;
};

struct KernelSymbol {
  uint64_t size;
  uint64_t kernel;
  uint64_t unused_code_object;
  const char* name;
};

struct RoctxData {
  uint64_t size;
  union {
    const char* message;
    uint64_t range;
  };
  uint64_t unused_argument;
  uint64_t result;
};

/// Where a call's details hold its stream.
struct StreamArgument {
  std::string_view call;
  size_t offset;
  bool in_configuration = false;  ///< The offset is into what the first argument points to.
};
inline constexpr size_t kArgumentsOffset = 8;
inline constexpr auto kStreamArguments = std::to_array<StreamArgument>({
    {"hipLaunchKernel", 48},
    {"hipExtLaunchKernel", 48},
    {"hipLaunchCooperativeKernel", 48},
    {"hipModuleLaunchKernel", 40},
    {"hipModuleLaunchCooperativeKernel", 40},
    {"hipExtModuleLaunchKernel", 40},
    {"hipLaunchKernelExC", 32, true},
    {"hipDrvLaunchKernelEx", 32, true},
    {"hipGraphLaunch", 8},
    {"hipMemcpyAsync", 32},
    {"hipMemcpyWithStream", 32},
    {"hipMemcpy2DAsync", 56},
    {"hipMemcpyPeerAsync", 40},
    {"hipMemcpyDtoDAsync", 24},
    {"hipMemcpyHtoDAsync", 24},
    {"hipMemcpyDtoHAsync", 24},
    {"hipMemsetAsync", 24},
});

struct Client {
  size_t size;
  const char* name;
};

struct Tool {
  size_t size;
  int (*initialize)(void* finalizer, void* data);
  void (*finalize)(void* data);
  void* data;
};

using Configure = Tool* (*)(uint32_t version, const char* runtime, uint32_t priority, Client* id);
using Callback = void (*)(Event event, uint64_t* own_data, void* data);
using Deliver = void (*)(uint64_t context, uint64_t buffer, Header** headers, size_t count,
                         void* data, uint64_t dropped);
using ListAgents = int (*)(int version, const void** agents, size_t count, void* data);

struct Api {
  gpu::Library library;
  Function<int(int*)> rocprofiler_is_initialized = library.need("rocprofiler_is_initialized");
  Function<int(Configure)> rocprofiler_force_configure =
      library.need("rocprofiler_force_configure");
  Function<int(uint64_t*)> rocprofiler_get_timestamp = library.need("rocprofiler_get_timestamp");
  Function<int(int, ListAgents, size_t, void*)> rocprofiler_query_available_agents =
      library.need("rocprofiler_query_available_agents");
  Function<int(int, int, const char**, uint64_t*)>
      rocprofiler_query_buffer_tracing_kind_operation_name =
          library.need("rocprofiler_query_buffer_tracing_kind_operation_name");
  Function<int(uint64_t*)> rocprofiler_create_context = library.need("rocprofiler_create_context");
  Function<int(uint64_t)> rocprofiler_start_context = library.need("rocprofiler_start_context");
  Function<int(uint64_t)> rocprofiler_stop_context = library.need("rocprofiler_stop_context");
  Function<int(uint64_t, size_t, size_t, int, Deliver, void*, uint64_t*)>
      rocprofiler_create_buffer = library.need("rocprofiler_create_buffer");
  Function<int(uint64_t)> rocprofiler_flush_buffer = library.need("rocprofiler_flush_buffer");
  Function<int(uint64_t, int, const int*, size_t, uint64_t)>
      rocprofiler_configure_buffer_tracing_service =
          library.need("rocprofiler_configure_buffer_tracing_service");
  Function<int(uint64_t, int, const int*, size_t, Callback, void*)>
      rocprofiler_configure_callback_tracing_service =
          library.need("rocprofiler_configure_callback_tracing_service");
  Function<int(uint64_t, uint64_t, uint64_t)> rocprofiler_push_external_correlation_id =
      library.need("rocprofiler_push_external_correlation_id");
  Function<int(uint64_t, uint64_t, uint64_t*)> rocprofiler_pop_external_correlation_id =
      library.need("rocprofiler_pop_external_correlation_id");
};

}  // namespace sdk
}  // namespace tracewick::rocm
