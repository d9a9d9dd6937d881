// Built against AMD's headers. Options: version, enable_status.

#include <roctracer/roctracer.h>
#include <roctracer/roctracer_ext.h>
#include <roctracer/roctracer_roctx.h>

#include <set>

#include "fake_hip.hpp"

namespace {

using fake::Kind;
using Pool = fake::Pool<roctracer_record_t>;

struct Tracer {
  /// Looked for once: a run-time that loads later is never traced, and nothing says so.
  fake::Driver* hip = fake::loaded_driver("libamdhip64.so");
  std::array<std::atomic<Pool*>, ACTIVITY_DOMAIN_NUMBER> pools{};
  std::array<std::atomic<bool>, fake::kHipFunctions.size()> muted{};
  std::atomic<activity_rtapi_callback_t> on_roctx = nullptr;
  void* roctx_data = nullptr;
  std::mutex names_mutex;
  std::set<std::string, std::less<>> names;
};

Tracer& tracer() {
  static Tracer& instance = *new Tracer;
  return instance;
}

const char* lasting(std::string_view name) {
  const std::scoped_lock lock(tracer().names_mutex);
  const auto known = tracer().names.find(name);
  return (known == tracer().names.end() ? tracer().names.emplace(name).first : known)->c_str();
}

roctracer_record_t record_of(const fake::Work& work) {
  // OpenCL's command types, in the order of `Kind`.
  constexpr std::array kCommands = {0x11F0U, 0x11F4U, 0x11F3U, 0x11F5U, 0x1207U, 0x11F5U, 0x1205U};
  roctracer_record_t record{.domain = ACTIVITY_DOMAIN_HIP_OPS,
                            .kind = kCommands.at(static_cast<std::size_t>(work.kind))};
  record.op = work.kind == Kind::kKernel ? 0 : (work.kind == Kind::kSync ? 2 : 1);
  record.begin_ns = work.start;
  record.end_ns = work.end;
  record.device_id = static_cast<int>(work.device);
  record.queue_id = work.stream;
  record.bytes = work.bytes;
  if (work.kind == Kind::kKernel) record.kernel_name = lasting(work.name);
  return record;
}

}  // namespace

// NOLINTBEGIN(readability-non-const-parameter, readability-inconsistent-declaration-parameter-name)

std::uint64_t fake_now() { return fake::amd_clock(); }

void fake_launch(const fake::Call* call, const fake::Work* work, std::size_t count) {
  if (tracer().hip == nullptr) return;
  fake::keep_busy(*tracer().hip, {work, count});
  for (const fake::Work& item : std::span(work, count)) {
    roctracer_record_t record = record_of(item);
    record.correlation_id = call->correlation;
    if (Pool* const pool = tracer().pools[ACTIVITY_DOMAIN_HIP_OPS]) pool->add(record, item.end);
  }
  Pool* const pool = tracer().pools[ACTIVITY_DOMAIN_HIP_API];
  if (call->name == nullptr || pool == nullptr) return;
  roctracer_record_t record{.domain = ACTIVITY_DOMAIN_HIP_API,
                            .op = fake::hip_function(call->name)};
  record.correlation_id = call->correlation;
  record.begin_ns = call->start;
  record.end_ns = call->end;
  record.thread_id = call->tid;
  if (!tracer().muted[record.op]) pool->add(record, 0);
}

void fake_burst(std::uint64_t launches) { fake::burst("hipLaunchKernel", launches); }

void fake_event(const char* what) {
  if (std::string_view(what) == "require_untouched" &&
      std::ranges::any_of(tracer().pools, [](const auto& pool) { return pool != nullptr; })) {
    fake::misuse("roctracer is not as another profiler expects to find it");
  }
}

void fake_roctx(std::uint32_t operation, const char* message, std::uint64_t range) {
  roctx_api_data_t data{};
  data.args.message = message;
  data.args.id = range;
  if (const auto callback = tracer().on_roctx.load()) {
    callback(ACTIVITY_DOMAIN_ROCTX, operation, &data, tracer().roctx_data);
  }
}

std::uint32_t roctracer_version_major() { return fake::option("version", ROCTRACER_VERSION_MAJOR); }

roctracer_status_t roctracer_get_timestamp(roctracer_timestamp_t* timestamp) {
  *timestamp = fake_now();
  return ROCTRACER_STATUS_SUCCESS;
}

const char* roctracer_op_string(std::uint32_t /*domain*/, std::uint32_t op,
                                std::uint32_t /*kind*/) {
  return fake::kHipFunctions.at(op).data();
}

roctracer_status_t roctracer_op_code(std::uint32_t /*domain*/, const char* name, std::uint32_t* op,
                                     std::uint32_t* /*kind*/) {
  *op = fake::hip_function(name);
  return fake::kHipFunctions[*op] == name ? ROCTRACER_STATUS_SUCCESS
                                          : ROCTRACER_STATUS_ERROR_INVALID_ARGUMENT;
}

roctracer_status_t roctracer_set_properties(roctracer_domain_t /*domain*/, void* /*properties*/) {
  if (tracer().hip != nullptr) fake::connect(*tracer().hip);
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_open_pool_expl(const roctracer_properties_t* properties,
                                            roctracer_pool_t** pool) {
  *pool = new Pool(properties->buffer_size / sizeof(roctracer_record_t),
                   [given = *properties](std::vector<roctracer_record_t>& records) {
                     given.buffer_callback_fun(
                         reinterpret_cast<const char*>(records.data()),
                         reinterpret_cast<const char*>(records.data() + records.size()),
                         given.buffer_callback_arg);
                   });
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_enable_domain_activity_expl(activity_domain_t domain,
                                                         roctracer_pool_t* pool) {
  tracer().pools[domain] = static_cast<Pool*>(pool);
  return static_cast<roctracer_status_t>(fake::option("enable_status"));
}

roctracer_status_t roctracer_disable_domain_activity(activity_domain_t domain) {
  tracer().pools[domain] = nullptr;
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_disable_op_activity(activity_domain_t /*domain*/, std::uint32_t op) {
  tracer().muted.at(op) = true;
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_enable_domain_callback(activity_domain_t /*domain*/,
                                                    activity_rtapi_callback_t callback, void* arg) {
  tracer().roctx_data = arg;
  tracer().on_roctx = callback;
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_disable_domain_callback(activity_domain_t /*domain*/) {
  tracer().on_roctx = nullptr;
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_flush_activity_expl(roctracer_pool_t* pool) {
  static_cast<Pool*>(pool)->flush();
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_next_record(const activity_record_t* record,
                                         const activity_record_t** next) {
  *next = record + 1;
  return ROCTRACER_STATUS_SUCCESS;
}

void roctracer_start() {}

// NOLINTEND(readability-non-const-parameter, readability-inconsistent-declaration-parameter-name)
