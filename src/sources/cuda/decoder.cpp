#include "sources/cuda/decoder.hpp"

#include <algorithm>
#include <utility>

#include "sources/cuda/records.hpp"
#include "trace/spellings.hpp"

namespace tracewick::cuda {
namespace {

using Words = std::span<const std::string_view>;

constexpr auto kDirections = std::to_array<std::string_view>(
    {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"});
constexpr auto kMemories =
    std::to_array<std::string_view>({"Unknown", "Pageable", "Pinned", "Device", "Array", "Managed",
                                     "Device Static", "Managed Static"});
constexpr auto kSyncs = std::to_array<std::string_view>(
    {"Unknown Sync", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"});

std::string word(Words words, size_t index) {
  return std::string(words[index < words.size() ? index : 0]);
}

template <typename Record>
const Record& as(const Kind* record) {
  return *reinterpret_cast<const Record*>(record);
}

}  // namespace

std::string_view Decoder::name_of(Domain domain, uint32_t function) const {
  const char* text = nullptr;
  if (cupti_.cuptiGetCallbackName(domain, function, &text) != kSuccess || text == nullptr) {
    return {};
  }
  return trace::spellings::without_release(text);
}

uint64_t Decoder::count(std::span<uint8_t> buffer) const {
  uint64_t records = 0;
  for_each_record(cupti_, buffer, [&records](const Kind* /*record*/) { ++records; });
  return records;
}

bool Decoder::decode(std::span<uint8_t> buffer, gpu::Sink& sink) {
  if (buffer.empty()) return true;
  Batch batch(sink);
  Kind* record = nullptr;
  int status = kSuccess;
  while ((status = cupti_.cuptiActivityGetNextRecord(buffer.data(), buffer.size(), &record)) ==
         kSuccess) {
    switch (*record) {
      case Kind::kRuntimeCall:
      case Kind::kDriverCall:
        add_call(as<CallRecord>(record), batch);
        break;
      case Kind::kKernel:
        add_kernel(as<KernelRecord>(record), batch);
        break;
      case Kind::kCopy: {
        const auto& copy = as<Transfer>(record);
        add_transfer(copy, copy_name(copy), copy.correlation, batch);
        break;
      }
      case Kind::kPeerCopy: {
        const auto& copy = as<PeerCopyRecord>(record);
        add_transfer(copy.transfer, copy_name(copy.transfer), copy.correlation, batch);
        break;
      }
      case Kind::kMemset: {
        const auto& fill = as<MemsetRecord>(record);
        add_transfer(fill.transfer, memset_name(fill.memory), fill.transfer.correlation, batch);
        break;
      }
      case Kind::kSync:
        match_sync(as<SyncRecord>(record), batch);
        break;
      default:  // Another profiler enabled it.
        break;
    }
  }
  return status == kEndOfBuffer;
}

void Decoder::add_calls(std::span<const CallRecord> calls, gpu::Sink& sink) {
  if (calls.empty()) return;
  Batch batch(sink);
  for (const CallRecord& call : calls) add_call(call, batch);
}

void Decoder::add_syncs(std::span<const SyncRecord> syncs, gpu::Sink& sink) {
  if (syncs.empty()) return;
  Batch batch(sink);
  for (const SyncRecord& sync : syncs) add_sync(sync, batch);
}

void Decoder::add_call(const CallRecord& call, Batch& batch) {
  if (call.thread == own_threads[0] || call.thread == own_threads[1]) {
    ++own_calls;
    return;
  }
  const bool of_driver = call.kind == Kind::kDriverCall;
  const auto [known, added] =
      calls_.try_emplace((uint64_t{call.function} * 2) + (of_driver ? 1 : 0));
  if (added) {
    std::string name(name_of(of_driver ? Domain::kDriver : Domain::kRuntime, call.function));
    if (name.empty()) name = "CUDA function " + std::to_string(call.function);
    known->second = gpu::describe_call(of_driver ? TW_DRIVER_CALL : TW_RUNTIME_CALL, name);
  }
  batch.add_call(known->second,
                 {.link = call.correlation, .tid = call.thread, .failed = call.result != 0},
                 call.start, call.end);
  if (known->second.name == nullptr) return;
  Pairing& pairing = pairings_[call.correlation % pairings_.size()];
  pairing.call = call.correlation;
  if (pairing.sync && pairing.sync->correlation == call.correlation) {
    add_sync(*pairing.sync, batch);
    pairing.sync.reset();
  }
}

void Decoder::match_sync(const SyncRecord& sync, Batch& batch) {
  Pairing& pairing = pairings_[sync.correlation % pairings_.size()];
  if (pairing.call == sync.correlation) return add_sync(sync, batch);
  pairing.sync = sync;
}

void Decoder::add_kernel(const KernelRecord& kernel, Batch& batch) {
  note_device(kernel.context, kernel.device);
  batch.add_kernel(kernel.name,
                   {.link = kernel.correlation,
                    .device = kernel.device,
                    .stream = kernel.stream,
                    .bytes = uint64_t{kernel.static_shared} + kernel.dynamic_shared,
                    .grid = {kernel.grid[0], kernel.grid[1], kernel.grid[2]},
                    .block = {kernel.block[0], kernel.block[1], kernel.block[2]},
                    .registers = kernel.registers},
                   kernel.start, kernel.end);
}

void Decoder::add_transfer(const Transfer& transfer, tw_name* name, uint32_t correlation,
                           Batch& batch) {
  note_device(transfer.context, transfer.device);
  batch.add({.name = name,
             .link = correlation,
             .device = transfer.device,
             .stream = transfer.stream,
             .bytes = transfer.bytes},
            transfer.start, transfer.end);
}

void Decoder::add_sync(const SyncRecord& sync, Batch& batch) {
  static const auto kNames = [] {
    std::array<tw_name*, kSyncs.size()> names{};
    std::ranges::transform(kSyncs, names.begin(),
                           [](std::string_view text) { return gpu::intern(TW_DEVICE_SYNC, text); });
    return names;
  }();
  // Before a context's first work there is nothing to wait for, and the call itself is recorded.
  const auto device = device_of_context_.find(sync.context);
  if (device == device_of_context_.end()) return;
  batch.add_wait({.name = kNames[sync.type < kNames.size() ? sync.type : 0],
                  .link = sync.correlation,
                  .device = device->second,
                  .stream = sync.stream},
                 sync.type == kStreamSync || sync.type == kContextSync, sync.start, sync.end);
}

tw_name* Decoder::copy_name(const Transfer& copy) {
  tw_name*& name =
      copy_names_[(copy.direction << 16U) | (copy.source_memory << 8U) | copy.target_memory];
  if (name != nullptr) return name;
  return name = gpu::intern(TW_COPY, "Memcpy " + word(kDirections, copy.direction) + " (" +
                                         word(kMemories, copy.source_memory) + " -> " +
                                         word(kMemories, copy.target_memory) + ")");
}

tw_name* Decoder::memset_name(uint16_t memory) {
  tw_name*& name = memset_names_[memory];
  if (name != nullptr) return name;
  return name = gpu::intern(TW_MEMSET, "Memset (" + word(kMemories, memory) + ")");
}

void Decoder::note_device(uint32_t context, uint32_t device) {
  if (std::exchange(last_context_, context) != context) device_of_context_[context] = device;
}

}  // namespace tracewick::cuda
