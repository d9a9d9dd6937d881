// Proof that src/sources/rocm/abi.hpp agrees with AMD's headers, as Triton's wheel has them.

#include <hip/hip_runtime_api.h>
#include <roctracer/roctracer.h>
#include <roctracer/roctracer_ext.h>
#include <roctracer/roctracer_roctx.h>

#include <algorithm>

#include "abi_checks.hpp"
#include "rocprofiler_headers.hpp"
#include "sources/rocm/abi.hpp"

// torch too asks hipDevicePrimaryCtxGetState whether a device is in use.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace tracewick::rocm {

SAME_FUNCTION(Hip, hipGetDeviceCount);
SAME_FUNCTION(Hip, hipDevicePrimaryCtxGetState);
SAME_FUNCTION(Hip, hipSetDevice);
SAME_FUNCTION(Hip, hipDeviceSynchronize);
SAME_VALUE(kMark, ROCTX_API_ID_roctxMarkA);
SAME_VALUE(kPush, ROCTX_API_ID_roctxRangePushA);
SAME_VALUE(kPop, ROCTX_API_ID_roctxRangePop);
SAME_VALUE(kStart, ROCTX_API_ID_roctxRangeStartA);
SAME_VALUE(kStop, ROCTX_API_ID_roctxRangeStop);
SAME_VALUE(kMark, ROCPROFILER_MARKER_CORE_API_ID_roctxMarkA);
SAME_VALUE(kPush, ROCPROFILER_MARKER_CORE_API_ID_roctxRangePushA);
SAME_VALUE(kPop, ROCPROFILER_MARKER_CORE_API_ID_roctxRangePop);
SAME_VALUE(kStart, ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStartA);
SAME_VALUE(kStop, ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStop);

namespace tracer {

SAME_VALUE(kVersion, ROCTRACER_VERSION_MAJOR);
SAME_VALUE(kWorkDomain, ACTIVITY_DOMAIN_HIP_OPS);
SAME_VALUE(kCallDomain, ACTIVITY_DOMAIN_HIP_API);
SAME_VALUE(kRoctxDomain, ACTIVITY_DOMAIN_ROCTX);
SAME_VALUE(sizeof(Pool), sizeof(roctracer_properties_t));
SAME_FIELD(Record, domain, roctracer_record_t, domain);
SAME_FIELD(Record, kind, roctracer_record_t, kind);
SAME_FIELD(Record, operation, roctracer_record_t, op);
SAME_FIELD(Record, correlation, roctracer_record_t, correlation_id);
SAME_FIELD(Record, start, roctracer_record_t, begin_ns);
SAME_FIELD(Record, end, roctracer_record_t, end_ns);
SAME_FIELD(Record, device, roctracer_record_t, device_id);
SAME_FIELD(Record, thread, roctracer_record_t, thread_id);
SAME_FIELD(Record, queue, roctracer_record_t, queue_id);
SAME_FIELD(Record, bytes, roctracer_record_t, bytes);
SAME_FIELD(Record, kernel_name, roctracer_record_t, kernel_name);
SAME_FIELD(RoctxData, message, roctx_api_data_t, args.message);
SAME_FIELD(RoctxData, range, roctx_api_data_t, args.id);
SAME_FIELD(Pool, bytes, roctracer_properties_t, buffer_size);
SAME_FIELD(Pool, deliver, roctracer_properties_t, buffer_callback_fun);
SAME_FIELD(Pool, data, roctracer_properties_t, buffer_callback_arg);
SAME_FUNCTION(Api, roctracer_version_major);
SAME_FUNCTION(Api, roctracer_get_timestamp);
SAME_FUNCTION(Api, roctracer_op_string);
SAME_FUNCTION(Api, roctracer_op_code);
SAME_FUNCTION(Api, roctracer_set_properties);
SAME_FUNCTION(Api, roctracer_open_pool_expl);
SAME_FUNCTION(Api, roctracer_enable_domain_activity_expl);
SAME_FUNCTION(Api, roctracer_disable_domain_activity);
SAME_FUNCTION(Api, roctracer_disable_op_activity);
SAME_FUNCTION(Api, roctracer_enable_domain_callback);
SAME_FUNCTION(Api, roctracer_disable_domain_callback);
SAME_FUNCTION(Api, roctracer_flush_activity_expl);
SAME_FUNCTION(Api, roctracer_next_record);
SAME_FUNCTION(Api, roctracer_start);

}  // namespace tracer

namespace sdk {

SAME_VALUE(kLossless, ROCPROFILER_BUFFER_POLICY_LOSSLESS);
SAME_VALUE(kTracingCategory, ROCPROFILER_BUFFER_CATEGORY_TRACING);
SAME_VALUE(kAgentVersion, ROCPROFILER_AGENT_INFO_VERSION_0);
SAME_VALUE(kGpuAgent, ROCPROFILER_AGENT_TYPE_GPU);
SAME_VALUE(kEnter, ROCPROFILER_CALLBACK_PHASE_ENTER);
SAME_VALUE(kKernelSymbolOperation, ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER);
SAME_VALUE(kCallCallbacks, ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API);
SAME_VALUE(kDispatchCallbacks, ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH);
SAME_VALUE(kEnqueueOperation, ROCPROFILER_KERNEL_DISPATCH_ENQUEUE);
SAME_VALUE(kRoctxCallbacks, ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API);
SAME_VALUE(kCodeObjectCallbacks, ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT);
SAME_VALUE(kCallRecords, ROCPROFILER_BUFFER_TRACING_HIP_RUNTIME_API);
SAME_VALUE(kCopyRecords, ROCPROFILER_BUFFER_TRACING_MEMORY_COPY);
SAME_VALUE(kDispatchRecords, ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH);
SAME_VALUE(sizeof(Event), sizeof(rocprofiler_callback_tracing_record_t));
SAME_VALUE(sizeof(Tool), sizeof(rocprofiler_tool_configure_result_t));

using Dispatch = rocprofiler_buffer_tracing_kernel_dispatch_record_t;
using Callbacks = rocprofiler_callback_tracing_record_t;
using Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
using Marker = rocprofiler_callback_tracing_marker_api_data_t;
using Arguments = rocprofiler_hip_api_args_t;

SAME_FIELD(Header, category, rocprofiler_record_header_t, category);
SAME_FIELD(Header, kind, rocprofiler_record_header_t, kind);
SAME_FIELD(Header, record, rocprofiler_record_header_t, payload);
SAME_FIELD(CallRecord, operation, fake::CallRecord, operation);
SAME_FIELD(CallRecord, correlation, fake::CallRecord, correlation_id.internal);
SAME_FIELD(CallRecord, start, fake::CallRecord, start_timestamp);
SAME_FIELD(CallRecord, end, fake::CallRecord, end_timestamp);
SAME_FIELD(CallRecord, thread, fake::CallRecord, thread_id);
SAME_FIELD(Work, operation, Dispatch, operation);
SAME_FIELD(Work, correlation, Dispatch, correlation_id.internal);
SAME_FIELD(Work, external, Dispatch, correlation_id.external);
SAME_FIELD(Work, start, Dispatch, start_timestamp);
SAME_FIELD(Work, end, Dispatch, end_timestamp);
SAME_FIELD(Event, correlation, rocprofiler_callback_tracing_record_t, correlation_id.internal);
SAME_FIELD(DispatchData, dispatch.kernel, fake::DispatchData, dispatch_info.kernel_id);
SAME_FIELD(DispatchRecord, dispatch.id, Dispatch, dispatch_info.dispatch_id);
SAME_FIELD(DispatchRecord, dispatch.agent, Dispatch, dispatch_info.agent_id);
SAME_FIELD(DispatchRecord, dispatch.queue, Dispatch, dispatch_info.queue_id);
SAME_FIELD(DispatchRecord, dispatch.kernel, Dispatch, dispatch_info.kernel_id);
SAME_FIELD(DispatchRecord, dispatch.shared_bytes, Dispatch, dispatch_info.group_segment_size);
SAME_FIELD(DispatchRecord, dispatch.block, Dispatch, dispatch_info.workgroup_size);
SAME_FIELD(DispatchRecord, dispatch.threads, Dispatch, dispatch_info.grid_size);
SAME_FIELD(CopyRecord, work.start, fake::CopyRecord, start_timestamp);
SAME_FIELD(CopyRecord, target_agent, fake::CopyRecord, dst_agent_id);
SAME_FIELD(CopyRecord, source_agent, fake::CopyRecord, src_agent_id);
SAME_FIELD(CopyRecord, bytes, fake::CopyRecord, bytes);
SAME_FIELD(Agent, id, rocprofiler_agent_t, id);
SAME_FIELD(Agent, type, rocprofiler_agent_t, type);
SAME_FIELD(Agent, number, rocprofiler_agent_t, logical_node_type_id);
SAME_FIELD(Event, context, Callbacks, context_id);
SAME_FIELD(Event, thread, Callbacks, thread_id);
SAME_FIELD(Event, operation, Callbacks, operation);
SAME_FIELD(Event, phase, Callbacks, phase);
SAME_FIELD(Event, details, Callbacks, payload);
SAME_FIELD(KernelSymbol, kernel, Symbol, kernel_id);
SAME_FIELD(KernelSymbol, name, Symbol, kernel_name);
SAME_FIELD(RoctxData, message, Marker, args.roctxRangePushA.message);
SAME_FIELD(RoctxData, range, Marker, args.roctxRangeStop.id);
SAME_FIELD(RoctxData, result, Marker, retval);
SAME_FIELD(Client, name, rocprofiler_client_id_t, name);
SAME_FIELD(Tool, initialize, rocprofiler_tool_configure_result_t, initialize);
SAME_FIELD(Tool, finalize, rocprofiler_tool_configure_result_t, finalize);
SAME_FIELD(Tool, data, rocprofiler_tool_configure_result_t, tool_data);
SAME_FUNCTION(Api, rocprofiler_is_initialized);
SAME_FUNCTION(Api, rocprofiler_force_configure);
SAME_FUNCTION(Api, rocprofiler_get_timestamp);
SAME_FUNCTION(Api, rocprofiler_query_available_agents);
SAME_FUNCTION(Api, rocprofiler_query_buffer_tracing_kind_operation_name);
SAME_FUNCTION(Api, rocprofiler_create_context);
SAME_FUNCTION(Api, rocprofiler_start_context);
SAME_FUNCTION(Api, rocprofiler_stop_context);
SAME_FUNCTION(Api, rocprofiler_create_buffer);
SAME_FUNCTION(Api, rocprofiler_flush_buffer);
SAME_FUNCTION(Api, rocprofiler_configure_buffer_tracing_service);
SAME_FUNCTION(Api, rocprofiler_configure_callback_tracing_service);
SAME_FUNCTION(Api, rocprofiler_push_external_correlation_id);
SAME_FUNCTION(Api, rocprofiler_pop_external_correlation_id);

constexpr size_t stream_offset(std::string_view call) {
  return std::ranges::find(kStreamArguments, call, &StreamArgument::call)->offset;
}
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define SAME_STREAM(call) SAME_VALUE(stream_offset(#call), offsetof(Arguments, call.stream))

SAME_VALUE(kArgumentsOffset, offsetof(rocprofiler_callback_tracing_hip_api_data_t, args));
SAME_VALUE(stream_offset("hipLaunchKernelExC"), offsetof(hipLaunchConfig_t, stream));
SAME_VALUE(stream_offset("hipDrvLaunchKernelEx"), offsetof(HIP_LAUNCH_CONFIG, hStream));
SAME_STREAM(hipLaunchKernel);
SAME_STREAM(hipExtLaunchKernel);
SAME_STREAM(hipLaunchCooperativeKernel);
SAME_STREAM(hipModuleLaunchKernel);
SAME_STREAM(hipModuleLaunchCooperativeKernel);
SAME_STREAM(hipExtModuleLaunchKernel);
SAME_STREAM(hipGraphLaunch);
SAME_STREAM(hipMemcpyAsync);
SAME_STREAM(hipMemcpyWithStream);
SAME_STREAM(hipMemcpy2DAsync);
SAME_STREAM(hipMemcpyPeerAsync);
SAME_STREAM(hipMemcpyDtoDAsync);
SAME_STREAM(hipMemcpyHtoDAsync);
SAME_STREAM(hipMemcpyDtoHAsync);
SAME_STREAM(hipMemsetAsync);

}  // namespace sdk
}  // namespace tracewick::rocm
