#include "sources/cuda/call_log.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <string_view>
#include <utility>

namespace tracewick::cuda {
namespace {

struct OpenCall {
  uint32_t function = 0;  ///< 0 if there is none.
  uint32_t correlation = 0;
  uint64_t start = 0;
};

struct Caller {
  OpenCall of_driver;
  OpenCall of_runtime;
  uint32_t tid = 0;
  bool is_ours = false;
};

constinit thread_local Caller caller;
/// A child may have inherited the log's lock as held.
std::atomic<bool> is_in_fork = false;

uint8_t sync_type_of(std::string_view name) {
  const auto has = [name](std::string_view part) {
    return name.find(part) != std::string_view::npos;
  };
  if (has("EventSynchronize")) return kEventSync;
  if (has("StreamWaitEvent")) return kStreamWaitEvent;
  if (has("StreamSynchronize")) return kStreamSync;
  return has("DeviceSynchronize") || has("CtxSynchronize") ? kContextSync : 0;
}

}  // namespace

CallLog::CallLog(const Cupti& cupti, const Decoder& decoder) : cupti_(cupti), decoder_(decoder) {
  pthread_atfork(nullptr, nullptr, [] { is_in_fork = true; });
}

bool CallLog::subscribe() {
  if (cupti_.cuptiSubscribe(&subscription_, on_call, this) != kSuccess) {
    subscription_ = nullptr;
    return false;
  }
  switched_.clear();
  for (const Domain domain : {Domain::kDriver, Domain::kRuntime}) {
    for (uint32_t function = 1; function < Decoder::kMostFunctions; ++function) {
      const std::string_view name = decoder_.name_of(domain, function);
      if (name.empty() || gpu::is_noise(name)) continue;
      apis_[domain == Domain::kDriver ? 0 : 1][function] = {sync_type_of(name),
                                                            name.ends_with("_ptsz")};
      cupti_.cuptiEnableCallback(1, subscription_, domain, function);
      if (name.find("Capture") == std::string_view::npos) switched_.emplace_back(domain, function);
    }
  }
  return true;
}

void CallLog::unsubscribe() {
  if (subscription_ != nullptr) cupti_.cuptiUnsubscribe(std::exchange(subscription_, nullptr));
}

void CallLog::switch_calls(bool on) const {
  for (const auto& [domain, function] : switched_)
    cupti_.cuptiEnableCallback(on ? 1 : 0, subscription_, domain, function);
}

void CallLog::ignore_this_thread() { caller.is_ours = true; }

CallLog::Records& CallLog::take() {
  taken_.calls.clear();
  taken_.syncs.clear();
  taken_.dropped = 0;
  const std::scoped_lock lock(mutex_);
  std::swap(filling_, taken_);
  return taken_;
}

void CallLog::on_call(void* self, uint32_t domain, uint32_t function, const void* details) {
  auto& log = *static_cast<CallLog*>(self);
  const auto& call = *static_cast<const CallDetails*>(details);
  const bool of_driver = static_cast<Domain>(domain) == Domain::kDriver;
  Caller& own = caller;
  // The driver's part of a run-time call has the same id.
  const bool is_nested =
      of_driver && own.of_runtime.function != 0 && own.of_runtime.correlation == call.correlation;
  if (is_nested || own.is_ours || is_in_fork.load(std::memory_order_relaxed)) return;
  uint64_t now = 0;
  log.cupti_.cuptiGetTimestamp(&now);
  OpenCall& open = of_driver ? own.of_driver : own.of_runtime;
  if (call.site == kCallEntered) {
    if (open.function == 0 || open.correlation != call.correlation)
      open = {function, call.correlation, now};
    return;
  }
  if (open.function != function || open.correlation != call.correlation) return;
  if (own.tid == 0) own.tid = static_cast<uint32_t>(syscall(SYS_gettid));
  const auto* const result = static_cast<const uint32_t*>(call.result);
  const CallRecord record{.kind = of_driver ? Kind::kDriverCall : Kind::kRuntimeCall,
                          .function = function,
                          .start = std::exchange(open, {}).start,
                          .end = now,
                          .thread = own.tid,
                          .correlation = call.correlation,
                          .result = result == nullptr ? 0 : *result};
  gpu::contained([&] { log.add(record, call); });
}

void CallLog::add(const CallRecord& call, const CallDetails& details) {
  const Api api = call.function < Decoder::kMostFunctions
                      ? apis_[call.kind == Kind::kDriverCall ? 0 : 1][call.function]
                      : Api{};
  const uint32_t stream = stream_of(api, details);
  const std::scoped_lock lock(mutex_);
  if (filling_.calls.size() == kMostCalls) {
    ++filling_.dropped;
    return;
  }
  filling_.calls.push_back(call);
  if (api.sync_type == 0 || call.result != 0) return;
  filling_.syncs.push_back({Kind::kSync, api.sync_type, call.start, call.end, call.correlation,
                            details.context_id, stream});
}

uint32_t CallLog::stream_of(Api api, const CallDetails& details) const {
  uint32_t stream = kNoStream;
  const bool has_stream = api.sync_type == kStreamSync || api.sync_type == kStreamWaitEvent;
  if (!has_stream || details.context == nullptr) return stream;
  // The stream is the first parameter of each of these calls.
  void* const handle = *static_cast<void* const*>(details.parameters);
  cupti_.cuptiGetStreamIdEx(details.context, handle, api.has_own_default_stream ? 1 : 0, &stream);
  return stream;
}

}  // namespace tracewick::cuda
