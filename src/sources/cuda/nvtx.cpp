// NVTX is a table of function pointers in each library that uses it, which one tool may fill in.

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "sources/cuda/cuda.hpp"
#include "sources/gpu/ranges.hpp"

namespace tracewick::cuda {
namespace {

using gpu::range_name;
using gpu::RangeStack;

constexpr std::uint32_t kCallbackExports = 1;
constexpr int kCoreModule = 1;
constexpr int kDomainModule = 5;
constexpr std::uint16_t kPayloadModule = 2;
constexpr int kAsciiMessage = 1;
constexpr int kRegisteredMessage = 3;
/// What a push or a pop returns without any tool, so the job sees no change.
constexpr int kDepthNotTracked = -2;

struct Exports {
  std::size_t size;
  int (*get_table)(int module, void**** table, unsigned* size);
};

struct Attributes {
  std::array<std::uint32_t, 8> unused;
  std::int32_t message_type;
  void* message;
};

/// `nvtxExtModuleInfo_t`, with its one segment.
struct Extension {
  struct Segment {
    std::size_t id;
    std::size_t size;
    void** slots;
  };

  std::array<std::uint16_t, 2> unused;
  std::uint16_t module;
  std::size_t segment_count;
  const Segment* segments;
};

/// A library such as NCCL has a domain of its own, whose name sets its ranges apart from the
/// user's.
tw_name* name_within(const void* domain, const char* text) {
  if (domain == nullptr || text == nullptr) return range_name(text);
  const tw_text prefix = tw_name_text(static_cast<const tw_name*>(domain));
  tw_name* name = nullptr;
  gpu::contained([&] {
    name = gpu::intern(TW_ANNOTATION, "[" + std::string(prefix.bytes, prefix.size) + "] " + text);
  });
  return name == nullptr ? range_name(text) : name;
}

tw_name* name_in(const void* domain, const Attributes* event) {
  if (event != nullptr && event->message_type == kRegisteredMessage && event->message != nullptr) {
    return static_cast<tw_name*>(event->message);
  }
  const bool has_text = event != nullptr && event->message_type == kAsciiMessage;
  return name_within(domain, has_text ? static_cast<const char*>(event->message) : nullptr);
}

void mark_in(void* domain, const Attributes* event) { tw_instant(name_in(domain, event)); }
std::uint64_t start_in(void* domain, const Attributes* event) {
  return tw_begin_range(name_in(domain, event));
}
void end_in(void* /*domain*/, std::uint64_t range) { tw_end_range(range); }
int push_in(void* domain, const Attributes* event) {
  RangeStack::push(domain, name_in(domain, event));
  return kDepthNotTracked;
}
int pop_in(void* domain) {
  RangeStack::pop(domain);
  return kDepthNotTracked;
}
// An interned name serves as the handle of a string, and of a domain.
void* register_string(void* domain, const char* text) { return name_within(domain, text); }
void* create_domain(const char* name) { return range_name(name); }

void mark_event(const Attributes* event) { mark_in(nullptr, event); }
void mark_text(const char* text) { tw_instant(range_name(text)); }
std::uint64_t start_event(const Attributes* event) { return start_in(nullptr, event); }
std::uint64_t start_text(const char* text) { return tw_begin_range(range_name(text)); }
int push_event(const Attributes* event) { return push_in(nullptr, event); }
int push_text(const char* text) {
  RangeStack::push(nullptr, range_name(text));
  return kDepthNotTracked;
}
/// The range has no name, but must be pushed to match its pop.
int push_wide_text(const wchar_t* /*text*/) { return push_text(nullptr); }
int pop() { return pop_in(nullptr); }

// We do not read payloads, but need these: NCCL pushes a plain range and pops it with a payload.
int push_with_payload(void* domain, const void* /*payloads*/, std::size_t /*count*/) {
  return push_in(domain, nullptr);
}
int pop_with_payload(void* domain, const void* /*payloads*/, std::size_t /*count*/) {
  return pop_in(domain);
}
void end_with_payload(void* /*domain*/, std::uint64_t range, const void* /*payloads*/,
                      std::size_t /*count*/) {
  tw_end_range(range);
}
std::uint64_t start_with_payload(void* domain, const void* /*payloads*/, std::size_t /*count*/) {
  return start_in(domain, nullptr);
}
std::uint8_t is_enabled(void* /*domain*/) { return 1; }

struct Entry {
  template <typename Function>
  Entry(unsigned position, Function* callback)
      : slot(position), function(reinterpret_cast<void*>(callback)) {}
  unsigned slot;
  void* function;
};

bool fill(const Exports& exports, int module, std::initializer_list<Entry> entries) {
  void*** table = nullptr;
  unsigned size = 0;
  if (exports.get_table(module, &table, &size) == 0 || table == nullptr) return false;
  for (const Entry& entry : entries) {
    if (entry.slot < size && table[entry.slot] != nullptr) *table[entry.slot] = entry.function;
  }
  return true;
}

}  // namespace

bool inject_nvtx(const void* (*get_export_table)(std::uint32_t id)) {
  const auto* const exports = static_cast<const Exports*>(get_export_table(kCallbackExports));
  if (exports == nullptr || exports->size < sizeof(Exports)) return false;
  fill(*exports, kDomainModule,
       {{1, mark_in},
        {2, start_in},
        {3, end_in},
        {4, push_in},
        {5, pop_in},
        {10, register_string},
        {12, create_domain}});
  return fill(*exports, kCoreModule,
              {{1, mark_event},
               {2, mark_text},
               {4, start_event},
               {5, start_text},
               {7, tw_end_range},
               {8, push_event},
               {9, push_text},
               {10, push_wide_text},
               {11, pop}});
}

bool inject_nvtx_extension(const void* description) {
  const auto& extension = *static_cast<const Extension*>(description);
  if (extension.module != kPayloadModule || extension.segment_count == 0) return false;
  const Extension::Segment& segment = extension.segments[0];
  for (const Entry& entry : std::initializer_list<Entry>{{3, push_with_payload},
                                                         {4, pop_with_payload},
                                                         {5, start_with_payload},
                                                         {6, end_with_payload},
                                                         {7, is_enabled}}) {
    if (entry.slot < segment.size) segment.slots[entry.slot] = entry.function;
  }
  return true;
}

}  // namespace tracewick::cuda
