#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "sources/rocm/hip_backend.hpp"
#include "sources/rocm/in_flight.hpp"
#include "sources/rocm/rocm.hpp"

namespace tracewick::rocm {
namespace {

using gpu::check;
using gpu::Unavailable;

constexpr std::string_view kLibrary = "librocprofiler-sdk.so";

class RocprofilerBackend final : public HipBackend {
 public:
  static inline std::atomic<RocprofilerBackend*> instance = nullptr;
  /// Why there is no instance although the SDK has called.
  static inline std::atomic<const Unavailable*> failure = nullptr;

  RocprofilerBackend(const std::string& path, uint32_t version)
      : api_{{path, "gpu_no_library"}}, version_(version) {}

  /// The SDK lets a tool create contexts and buffers only while it initialises.
  void initialize() {
    check(api_.rocprofiler_query_available_agents(sdk::kAgentVersion, note_agents,
                                                  sizeof(sdk::Agent), this),
          "rocprofiler_query_available_agents");
    // Names are announced only as their code loads, so this context never stops.
    uint64_t symbols = 0;
    check(api_.rocprofiler_create_context(&symbols), "rocprofiler_create_context");
    call_back(symbols, sdk::kCodeObjectCallbacks, std::array{sdk::kKernelSymbolOperation},
              on_symbol);

    check(api_.rocprofiler_create_context(&context_), "rocprofiler_create_context");
    check(api_.rocprofiler_create_buffer(context_, kBufferBytes, kBufferBytes / 2, sdk::kLossless,
                                         deliver, this, &buffer_),
          "rocprofiler_create_buffer");
    const auto [recorded, with_stream] = list_calls();
    buffer(sdk::kCallRecords, recorded);
    buffer(sdk::kDispatchRecords, {});
    buffer(sdk::kCopyRecords, {});
    if (!with_stream.empty()) call_back(context_, sdk::kCallCallbacks, with_stream, on_call);
    call_back(context_, sdk::kDispatchCallbacks, std::array{sdk::kEnqueueOperation}, on_enqueue);
    call_back(context_, sdk::kRoctxCallbacks, {}, on_roctx);
    check(api_.rocprofiler_start_context(symbols), "rocprofiler_start_context");
  }

  /// The SDK's own exit handler has begun; it flushes by itself, and takes no more calls.
  void finalize() { finalized_ = true; }

  [[nodiscard]] std::string description() const override {
    return "rocprofiler-sdk " + std::to_string(version_ / 10000) + "." +
           std::to_string(version_ / 100 % 100) + " (" + api_.library.path() + ")";
  }

  void enable() override {
    in_flight_.clear();
    is_previewed_ = false;
    check(api_.rocprofiler_start_context(context_), "rocprofiler_start_context");
  }

  /// A dispatch keeps the contexts that were active when it was queued.
  void switch_capture(bool on) override {
    if (!finalized_)
      on ? api_.rocprofiler_start_context(context_) : api_.rocprofiler_stop_context(context_);
  }

  /// This fails while another flush is under way; the next one then delivers the records.
  void flush() override {
    if (!finalized_) api_.rocprofiler_flush_buffer(buffer_);
  }

  /// The records will still come if the work ends, so nothing is lost.
  void look_for_stall() override {
    const std::pair progress(sink.kernels(), in_flight_.size());
    if (std::exchange(progress_, progress) != progress || progress.second == 0) {
      if (std::exchange(is_previewed_, false)) sink.end_preview();
    } else if (!std::exchange(is_previewed_, true)) {
      sink.preview([this] { add_in_flight(); });
    }
  }

  void finish() override {
    if (finalized_) return;
    flush_until_quiet();
    api_.rocprofiler_stop_context(context_);
    flush();
    add_in_flight();
  }

 protected:
  uint64_t now() override {
    uint64_t time = 0;
    return api_.rocprofiler_get_timestamp(&time) == 0 ? time : 0;
  }

 private:
  static constexpr size_t kBufferBytes = size_t{2} << 20U;
  static constexpr int kMostCalls = 4096;
  /// Work whose stream is unknown goes under its queue's number plus this.
  static constexpr uint32_t kFirstQueue = 1000;

  struct KnownCall {
    gpu::Call call;
    const sdk::StreamArgument* stream = nullptr;
  };

  static RocprofilerBackend& self(void* data) { return *static_cast<RocprofilerBackend*>(data); }

  void buffer(int kind, std::span<const int> operations) const {
    check(api_.rocprofiler_configure_buffer_tracing_service(context_, kind, operations.data(),
                                                            operations.size(), buffer_),
          "rocprofiler_configure_buffer_tracing_service");
  }

  void call_back(uint64_t context, int kind, std::span<const int> operations,
                 sdk::Callback callback) {
    check(api_.rocprofiler_configure_callback_tracing_service(context, kind, operations.data(),
                                                              operations.size(), callback, this),
          "rocprofiler_configure_callback_tracing_service");
  }

  /// The calls to record, and those of them that name a stream.
  std::pair<std::vector<int>, std::vector<int>> list_calls() {
    std::vector<int> recorded;
    std::vector<int> with_stream;
    for (int operation = 0; operation < kMostCalls; ++operation) {
      const char* name = nullptr;
      uint64_t length = 0;
      if (api_.rocprofiler_query_buffer_tracing_kind_operation_name(sdk::kCallRecords, operation,
                                                                    &name, &length) != 0 ||
          name == nullptr) {
        break;
      }
      KnownCall& known = calls_.emplace_back(gpu::describe_call(TW_RUNTIME_CALL, name));
      if (known.call.name != nullptr) recorded.push_back(operation);
      const auto* const stream =
          std::ranges::find(sdk::kStreamArguments, name, &sdk::StreamArgument::call);
      if (stream == sdk::kStreamArguments.end()) continue;
      known.stream = stream;
      with_stream.push_back(operation);
    }
    return {recorded, with_stream};
  }

  static int note_agents(int /*version*/, const void** agents, size_t count, void* data) {
    gpu::contained([&] {
      for (const void* const given : std::span(agents, count)) {
        const auto& agent = *static_cast<const sdk::Agent*>(given);
        if (agent.type == sdk::kGpuAgent) self(data).devices_[agent.id] = agent.number;
      }
    });
    return 0;
  }

  static void on_symbol(sdk::Event event, uint64_t* /*own_data*/, void* data) {
    // A name is kept after its code is unloaded, since records of it may still come.
    if (event.phase != sdk::kEnter || event.operation != sdk::kKernelSymbolOperation) return;
    gpu::contained([&] {
      const auto& symbol = *static_cast<const sdk::KernelSymbol*>(event.details);
      const std::scoped_lock lock(self(data).symbols_mutex_);
      if (symbol.name != nullptr) self(data).symbols_.try_emplace(symbol.kernel, symbol.name);
    });
  }

  /// Streams share queues, and records know only the queue. So a launch tags its work with the
  /// stream's address, plus one to tell the default stream from no tag.
  static void on_call(sdk::Event event, uint64_t* /*own_data*/, void* data) {
    const sdk::Api& api = self(data).api_;
    uint64_t stream = 0;
    if (event.phase != sdk::kEnter) {
      api.rocprofiler_pop_external_correlation_id(event.context, event.thread, &stream);
      stream_tag_ = 0;
      return;
    }
    const sdk::StreamArgument& where = *self(data).calls_[event.operation].stream;
    const char* holder = static_cast<const char*>(event.details) + sdk::kArgumentsOffset;
    if (where.in_configuration) holder = *reinterpret_cast<const char* const*>(holder);
    if (holder != nullptr) std::memcpy(&stream, holder + where.offset, sizeof stream);
    api.rocprofiler_push_external_correlation_id(event.context, event.thread, stream + 1);
    stream_tag_ = stream + 1;
  }

  static void on_enqueue(sdk::Event event, uint64_t* /*own_data*/, void* data) {
    if (event.phase != sdk::kEnter) return;
    gpu::contained([&] {
      self(data).in_flight_.add({{.correlation = event.correlation, .external = stream_tag_},
                                 static_cast<const sdk::DispatchData*>(event.details)->dispatch});
    });
  }

  void add_in_flight() {
    gpu::Sink::Batch batch(sink);
    for (const sdk::DispatchRecord& record : in_flight_.list()) add_dispatch(record, batch);
  }

  static void on_roctx(sdk::Event event, uint64_t* /*own_data*/, void* data) {
    // A range's id is known only when its start returns.
    if ((event.phase == sdk::kEnter) == (event.operation == kStart)) return;
    gpu::contained([&] {
      const auto& roctx = *static_cast<const sdk::RoctxData*>(event.details);
      const bool stops = event.operation == kStop;
      self(data).add_roctx(event.operation, stops ? nullptr : roctx.message,
                           stops ? roctx.range : roctx.result);
    });
  }

  /// Streams are numbered as they appear, after the default one.
  uint32_t stream_of(const sdk::Work& work, uint32_t otherwise) {
    if (work.external == 0) return otherwise;
    return streams_.try_emplace(work.external, streams_.size()).first->second;
  }

  [[nodiscard]] uint32_t device_of(uint64_t agent, uint32_t otherwise) const {
    const auto found = devices_.find(agent);
    return found == devices_.end() ? otherwise : found->second;
  }

  void add_call(const sdk::CallRecord& call, gpu::Sink::Batch& batch) const {
    if (is_own(call.thread) || static_cast<size_t>(call.operation) >= calls_.size()) return;
    batch.add_call(calls_[call.operation].call,
                   {.link = call.correlation, .tid = static_cast<uint32_t>(call.thread)},
                   call.start, call.end);
  }

  void add_dispatch(const sdk::DispatchRecord& record, gpu::Sink::Batch& batch) {
    const sdk::DispatchInfo& dispatch = record.dispatch;
    tw_activity kernel{.link = record.work.correlation,
                       .device = device_of(dispatch.agent, 0),
                       .stream = stream_of(record.work, kFirstQueue + dispatch.queue),
                       .bytes = dispatch.shared_bytes};
    for (size_t axis = 0; axis < dispatch.block.size(); ++axis) {
      const uint64_t block = std::max(1U, dispatch.block[axis]);
      kernel.block[axis] = dispatch.block[axis];
      kernel.grid[axis] = (dispatch.threads[axis] + block - 1) / block;
    }
    const std::scoped_lock lock(symbols_mutex_);
    const auto symbol = symbols_.find(dispatch.kernel);
    batch.add_kernel(symbol == symbols_.end() ? nullptr : symbol->second.c_str(), kernel,
                     record.work.start, record.work.end);
  }

  void add_copy(const sdk::CopyRecord& copy, gpu::Sink::Batch& batch) {
    batch.add({.name = copy_name(copy.work.operation),
               .link = copy.work.correlation,
               .device = device_of(copy.source_agent, device_of(copy.target_agent, 0)),
               .stream = stream_of(copy.work, 0),
               .bytes = copy.bytes},
              copy.work.start, copy.work.end);
  }

  static void deliver(uint64_t /*context*/, uint64_t /*buffer*/, sdk::Header** headers,
                      size_t count, void* data, uint64_t dropped) {
    gpu::contained([&] {
      if (dropped != 0) tw_count_loss("gpu_dropped", dropped);
      gpu::Sink::Batch batch(self(data).sink);
      InFlight::Ended ended;
      for (const sdk::Header* const header : std::span(headers, count)) {
        if (header == nullptr || header->category != sdk::kTracingCategory) continue;
        if (header->kind == sdk::kCallRecords) {
          self(data).add_call(*static_cast<const sdk::CallRecord*>(header->record), batch);
        } else if (header->kind == sdk::kDispatchRecords) {
          const auto& record = *static_cast<const sdk::DispatchRecord*>(header->record);
          ended.add(record);
          self(data).add_dispatch(record, batch);
        } else if (header->kind == sdk::kCopyRecords) {
          self(data).add_copy(*static_cast<const sdk::CopyRecord*>(header->record), batch);
        }
      }
      self(data).in_flight_.remove(ended);
    });
  }

  const sdk::Api api_;
  const uint32_t version_;
  uint64_t context_ = 0;
  uint64_t buffer_ = 0;
  std::atomic<bool> finalized_ = false;
  std::vector<KnownCall> calls_;
  std::unordered_map<uint64_t, uint32_t> devices_;
  std::unordered_map<uint64_t, uint32_t> streams_{{1, 0}};  ///< Guarded by the sink's batch.
  /// The stream of the thread's current call.
  static inline thread_local uint64_t stream_tag_ = 0;
  InFlight in_flight_;
  std::pair<uint64_t, size_t> progress_;
  bool is_previewed_ = false;
  std::mutex symbols_mutex_;
  std::unordered_map<uint64_t, std::string> symbols_;
};

/// The SDK is calling, so a failure is kept for whoever asks for the back end.
template <typename Step>
bool attempt(const Step& step) {
  bool succeeded = false;
  gpu::contained([&] {
    try {
      step();
      succeeded = true;
    } catch (const Unavailable& error) {
      RocprofilerBackend::failure = new Unavailable(error);
    }
  });
  return succeeded;
}

sdk::Tool* configure(uint32_t version, const char* /*runtime*/, uint32_t /*priority*/,
                     sdk::Client* client) {
  static sdk::Tool tool{
      .size = sizeof tool,
      .initialize =
          [](void* /*finalizer*/, void* data) {
            auto* const backend = static_cast<RocprofilerBackend*>(data);
            if (!attempt([=] { backend->initialize(); })) return -1;
            RocprofilerBackend::instance = backend;
            return 0;
          },
      .finalize = [](void* data) { static_cast<RocprofilerBackend*>(data)->finalize(); }};
  if (tool.data != nullptr) return nullptr;  // Already called, by force or through the variable.
  const bool usable = attempt([=] {
    if (version < sdk::kVersion1 || version >= sdk::kVersion2) {
      throw Unavailable(
          "gpu_unknown_version",
          "rocprofiler-sdk " + std::to_string(version / 10000) + ".x is not of ROCm 7");
    }
    tool.data = new RocprofilerBackend(gpu::loaded_library(kLibrary), version);
  });
  if (!usable) return nullptr;
  client->name = "tracewick";
  return &tool;
}

}  // namespace

void* configure_rocprofiler(uint32_t version, void* client) {
  return configure(version, nullptr, 0, static_cast<sdk::Client*>(client));
}

gpu::Backend& rocprofiler_backend(const std::string& path, bool may_force) {
  if (RocprofilerBackend::instance == nullptr && RocprofilerBackend::failure == nullptr) {
    const sdk::Api api{{path, "gpu_no_library"}};
    int initialized = 0;
    api.rocprofiler_is_initialized(&initialized);
    if (may_force && initialized == 0) api.rocprofiler_force_configure(configure);
  }
  if (RocprofilerBackend* const backend = RocprofilerBackend::instance) return *backend;
  if (const Unavailable* const failure = RocprofilerBackend::failure) throw Unavailable(*failure);
  throw Unavailable("gpu_started_late",
                    "rocprofiler-sdk takes tools only before torch is imported");
}

}  // namespace tracewick::rocm
