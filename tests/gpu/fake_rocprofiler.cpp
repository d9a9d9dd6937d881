// Built against AMD's headers. Options: version, locked (HIP initialised before any tool came).
// Events: drop, and load_hip, which looks for tools as the real run-time does when it loads.

#include <cstring>

#include "fake_hip.hpp"
#include "rocprofiler_headers.hpp"

namespace {

using fake::Kind;
using Status = rocprofiler_status_t;
using Operations = std::vector<rocprofiler_tracing_operation_t>;
constexpr Status kSuccess = ROCPROFILER_STATUS_SUCCESS;
constexpr std::uint64_t kCpuAgent = 500;
constexpr std::uint64_t kFirstGpuAgent = 600;
constexpr int kGpus = 8;

union Record {
  fake::CallRecord call;
  fake::CopyRecord copy;
  rocprofiler_buffer_tracing_kernel_dispatch_record_t dispatch;
};

struct Service {
  std::uint64_t context = 0;
  Operations operations;
  rocprofiler_callback_tracing_cb_t callback = nullptr;
  void* data = nullptr;
};

struct Sdk {
  bool initialized = fake::option("locked") != 0;
  bool configuring = false;
  rocprofiler_tool_configure_result_t* tool = nullptr;
  std::uint64_t contexts = 0;
  std::array<std::atomic<bool>, 8> started{};
  std::array<Service, ROCPROFILER_BUFFER_TRACING_LAST> buffered;
  std::array<Service, ROCPROFILER_CALLBACK_TRACING_LAST> callbacks;
  fake::Pool<Record>* pool = nullptr;
  std::atomic<std::uint64_t> dropped = 0;
  std::mutex kernels_mutex;
  std::map<std::string, std::uint64_t, std::less<>> kernels;

  [[nodiscard]] bool wants(const Service& service, int operation) const {
    return started[service.context] &&
           (service.operations.empty() || std::ranges::count(service.operations, operation) != 0);
  }
};

Sdk& sdk() {
  static Sdk& instance = *new Sdk;
  return instance;
}

fake::Driver& hip() {
  static fake::Driver& driver = *[] {
    dlopen("libamdhip64.so", RTLD_NOW);
    fake::Driver* const loaded = fake::loaded_driver("libamdhip64.so");
    fake::connect(*loaded);
    return loaded;
  }();
  return driver;
}

thread_local std::vector<rocprofiler_user_data_t> external_ids;

void call_back(rocprofiler_callback_tracing_kind_t kind, int operation,
               rocprofiler_callback_phase_t phase, void* payload, std::uint64_t correlation = 0) {
  const Service& service = sdk().callbacks[kind];
  if (!sdk().wants(service, operation)) return;
  static thread_local const std::uint32_t thread = fake::tid();
  rocprofiler_user_data_t own{};
  service.callback({{service.context}, thread, {correlation}, kind, operation, phase, payload},
                   &own, service.data);
}

/// The name is announced once, and is valid only during that callback.
std::uint64_t kernel_id(std::string_view name) {
  const std::scoped_lock lock(sdk().kernels_mutex);
  if (const auto known = sdk().kernels.find(name); known != sdk().kernels.end())
    return known->second;
  const std::string symbol = std::string(name) + ".kd";
  rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t data{
      .size = sizeof data, .kernel_id = sdk().kernels.size() + 1, .kernel_name = symbol.c_str()};
  call_back(ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT,
            ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER, ROCPROFILER_CALLBACK_PHASE_LOAD,
            &data);
  return sdk().kernels[std::string(name)] = data.kernel_id;
}

void add(const Record& record, std::uint64_t end) {
  if (sdk().wants(sdk().buffered[record.call.kind], record.call.operation)) {
    sdk().pool->add(record, end);
  }
}

void add_work(const fake::Call& call, const fake::Work& work) {
  const rocprofiler_async_correlation_id_t id{
      call.correlation, external_ids.empty() ? rocprofiler_user_data_t{} : external_ids.back()};
  const rocprofiler_agent_id_t gpu{kFirstGpuAgent + work.device};
  if (work.kind == Kind::kKernel) {
    // Streams that a launch has tagged all share one queue.
    const rocprofiler_queue_id_t queue{external_ids.empty() ? work.stream : 1};
    static std::atomic<std::uint64_t> dispatches = 0;
    fake::DispatchData data{
        .size = sizeof data,
        .dispatch_info = {
            128, gpu, queue, kernel_id(work.name), ++dispatches, 0, 48, {128, 1, 1}, {512, 2, 1}}};
    for (const auto phase : {ROCPROFILER_CALLBACK_PHASE_ENTER, ROCPROFILER_CALLBACK_PHASE_EXIT}) {
      call_back(ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, ROCPROFILER_KERNEL_DISPATCH_ENQUEUE,
                phase, &data, call.correlation);
    }
    add({.dispatch = {sizeof(Record::dispatch), ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH,
                      ROCPROFILER_KERNEL_DISPATCH_COMPLETE, id, call.tid, work.start, work.end,
                      data.dispatch_info}},
        work.end);
  } else if (work.kind != Kind::kSync) {
    const bool to_device = work.kind == Kind::kToDevice;
    const bool to_host = work.kind == Kind::kToHost;
    const auto direction = to_device ? ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE
                                     : (to_host ? ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST
                                                : ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE);
    const rocprofiler_agent_id_t cpu{kCpuAgent};
    add({.copy = {sizeof(Record::copy), ROCPROFILER_BUFFER_TRACING_MEMORY_COPY, direction, id,
                  call.tid, work.start, work.end, to_host ? cpu : gpu, to_device ? cpu : gpu,
                  work.bytes}},
        work.end);
  }
}

void set_stream(rocprofiler_hip_api_args_t& arguments, std::string_view call, hipStream_t stream) {
  static thread_local HIP_LAUNCH_CONFIG configuration{};
  configuration.hStream = stream;
  if (call == "hipLaunchKernel") arguments.hipLaunchKernel.stream = stream;
  if (call == "hipModuleLaunchKernel") arguments.hipModuleLaunchKernel.stream = stream;
  if (call == "hipExtModuleLaunchKernel") arguments.hipExtModuleLaunchKernel.stream = stream;
  if (call == "hipDrvLaunchKernelEx") arguments.hipDrvLaunchKernelEx.config = &configuration;
  if (call == "hipGraphLaunch") arguments.hipGraphLaunch.stream = stream;
  if (call == "hipMemcpyAsync") arguments.hipMemcpyAsync.stream = stream;
  if (call == "hipMemcpyWithStream") arguments.hipMemcpyWithStream.stream = stream;
  if (call == "hipMemsetAsync") arguments.hipMemsetAsync.stream = stream;
}

Status initialize(rocprofiler_configure_func_t configure) {
  if (std::exchange(sdk().initialized, true)) return ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED;
  rocprofiler_client_id_t client{sizeof client, nullptr, 1};
  sdk().tool = configure(fake::option("version", 10100), "fake", 0, &client);
  if (sdk().tool == nullptr) return kSuccess;
  sdk().configuring = true;
  sdk().tool->initialize([](rocprofiler_client_id_t) {}, sdk().tool->tool_data);
  sdk().configuring = false;
  std::atexit([] { sdk().tool->finalize(sdk().tool->tool_data); });
  return kSuccess;
}

Status configure(Service& service, Service wanted) {
  if (!sdk().configuring) return ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED;
  service = std::move(wanted);
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-non-const-parameter, readability-inconsistent-declaration-parameter-name)

std::uint64_t fake_now() { return fake::amd_clock(); }

void fake_launch(const fake::Call* call, const fake::Work* work, std::size_t count) {
  fake::keep_busy(hip(), {work, count});
  const int function =
      call->name == nullptr ? -1 : static_cast<int>(fake::hip_function(call->name));
  rocprofiler_callback_tracing_hip_api_data_t details{sizeof details};
  if (call->name != nullptr && count != 0) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    set_stream(details.args, call->name, reinterpret_cast<hipStream_t>(work->stream * 4096UL));
  }
  constexpr auto kCalls = ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API;
  call_back(kCalls, function, ROCPROFILER_CALLBACK_PHASE_ENTER, &details);
  for (const fake::Work& item : std::span(work, count)) add_work(*call, item);
  call_back(kCalls, function, ROCPROFILER_CALLBACK_PHASE_EXIT, &details);
  add({.call = {sizeof(Record::call),
                ROCPROFILER_BUFFER_TRACING_HIP_RUNTIME_API,
                function,
                {call->correlation},
                call->start,
                call->end,
                call->tid}},
      0);
}

void fake_burst(std::uint64_t launches) { fake::burst("hipLaunchKernel", launches); }

void fake_event(const char* what) {
  if (std::string_view(what) == "drop") sdk().dropped += 5;
  if (std::string_view(what) != "load_hip") return;
  const char* const path = std::getenv("ROCP_TOOL_LIBRARIES");
  if (path == nullptr) {
    sdk().initialized = true;
    return;
  }
  void* const library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* const found = library == nullptr ? nullptr : dlsym(library, "rocprofiler_configure");
  if (found == nullptr) fake::misuse("a listed tool lacks rocprofiler_configure");
  initialize(reinterpret_cast<rocprofiler_configure_func_t>(found));
}

void fake_roctx(std::uint32_t operation, const char* message, std::uint64_t range) {
  rocprofiler_callback_tracing_marker_api_data_t data{sizeof data};
  data.args.roctxMarkA.message = message;
  if (operation == ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStop)
    data.args.roctxRangeStop.id = range;
  constexpr auto kMarkers = ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API;
  call_back(kMarkers, static_cast<int>(operation), ROCPROFILER_CALLBACK_PHASE_ENTER, &data);
  data.retval.roctx_range_id_t_retval = range;
  call_back(kMarkers, static_cast<int>(operation), ROCPROFILER_CALLBACK_PHASE_EXIT, &data);
}

Status rocprofiler_is_initialized(int* status) {
  *status = sdk().initialized ? 1 : 0;
  return kSuccess;
}

Status rocprofiler_force_configure(rocprofiler_configure_func_t configure) {
  return initialize(configure);
}

Status rocprofiler_get_timestamp(rocprofiler_timestamp_t* time) {
  *time = fake_now();
  return kSuccess;
}

Status rocprofiler_query_available_agents(rocprofiler_agent_version_t version,
                                          rocprofiler_query_available_agents_cb_t callback,
                                          std::size_t agent_size, void* data) {
  if (agent_size > sizeof(rocprofiler_agent_t)) return ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI;
  std::array<rocprofiler_agent_t, kGpus + 1> agents{};
  std::array<const void*, kGpus + 1> pointers{};
  for (int at = 0; at <= kGpus; ++at) {
    agents[at].id.handle = at == kGpus ? kCpuAgent : kFirstGpuAgent + at;
    agents[at].type = at == kGpus ? ROCPROFILER_AGENT_TYPE_CPU : ROCPROFILER_AGENT_TYPE_GPU;
    agents[at].logical_node_type_id = at % kGpus;
    pointers[at] = &agents[at];
  }
  return callback(version, pointers.data(), pointers.size(), data);
}

Status rocprofiler_query_buffer_tracing_kind_operation_name(
    rocprofiler_buffer_tracing_kind_t /*kind*/, rocprofiler_tracing_operation_t operation,
    const char** name, std::uint64_t* length) {
  if (operation >= std::ssize(fake::kHipFunctions))
    return ROCPROFILER_STATUS_ERROR_OPERATION_NOT_FOUND;
  *name = fake::kHipFunctions[operation].data();
  *length = std::strlen(*name);
  return kSuccess;
}

Status rocprofiler_create_context(rocprofiler_context_id_t* context) {
  if (context->handle != 0) return ROCPROFILER_STATUS_ERROR_CONTEXT_ID_NOT_ZERO;
  if (!sdk().configuring) return ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED;
  context->handle = ++sdk().contexts;
  return kSuccess;
}

Status rocprofiler_start_context(rocprofiler_context_id_t context) {
  sdk().started.at(context.handle) = true;
  return kSuccess;
}

Status rocprofiler_stop_context(rocprofiler_context_id_t context) {
  sdk().started.at(context.handle) = false;
  return kSuccess;
}

Status rocprofiler_create_buffer(rocprofiler_context_id_t context, std::size_t /*size*/,
                                 std::size_t watermark, rocprofiler_buffer_policy_t /*policy*/,
                                 rocprofiler_buffer_tracing_cb_t callback, void* data,
                                 rocprofiler_buffer_id_t* buffer) {
  if (!sdk().configuring) return ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED;
  buffer->handle = 1;
  sdk().pool =
      new fake::Pool<Record>(watermark / sizeof(Record), [=](std::vector<Record>& records) {
        std::vector<rocprofiler_record_header_t> headers(records.size());
        std::vector<rocprofiler_record_header_t*> pointers(records.size());
        for (std::size_t at = 0; at < records.size(); ++at) {
          pointers[at] = &headers[at];
          headers[at].category = ROCPROFILER_BUFFER_CATEGORY_TRACING;
          headers[at].kind = records[at].call.kind;
          headers[at].payload = &records[at];
        }
        callback(context, {1}, pointers.data(), pointers.size(), data, sdk().dropped.exchange(0));
      });
  return kSuccess;
}

Status rocprofiler_flush_buffer(rocprofiler_buffer_id_t /*buffer*/) {
  sdk().pool->flush();
  return kSuccess;
}

Status rocprofiler_configure_buffer_tracing_service(
    rocprofiler_context_id_t context, rocprofiler_buffer_tracing_kind_t kind,
    const rocprofiler_tracing_operation_t* operations, std::size_t count,
    rocprofiler_buffer_id_t /*buffer*/) {
  return configure(sdk().buffered[kind], {context.handle, {operations, operations + count}});
}

Status rocprofiler_configure_callback_tracing_service(
    rocprofiler_context_id_t context, rocprofiler_callback_tracing_kind_t kind,
    const rocprofiler_tracing_operation_t* operations, std::size_t count,
    rocprofiler_callback_tracing_cb_t callback, void* data) {
  return configure(sdk().callbacks[kind],
                   {context.handle, {operations, operations + count}, callback, data});
}

Status rocprofiler_push_external_correlation_id(rocprofiler_context_id_t /*context*/,
                                                rocprofiler_thread_id_t /*thread*/,
                                                rocprofiler_user_data_t id) {
  external_ids.push_back(id);
  return kSuccess;
}

Status rocprofiler_pop_external_correlation_id(rocprofiler_context_id_t /*context*/,
                                               rocprofiler_thread_id_t /*thread*/,
                                               rocprofiler_user_data_t* id) {
  if (external_ids.empty()) return ROCPROFILER_STATUS_ERROR_THREAD_NOT_FOUND;
  *id = external_ids.back();
  external_ids.pop_back();
  return kSuccess;
}

// NOLINTEND(readability-non-const-parameter, readability-inconsistent-declaration-parameter-name)
