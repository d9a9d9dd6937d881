#include "sources/gpu/sink.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

namespace tracewick::gpu {
namespace {

std::string demangled(std::string name) {
  if (name.ends_with(".kd")) name.resize(name.size() - 3);  // AMD's kernel descriptor.
  // Without this test, a kernel called `f` would become `float`.
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : name;
}

}  // namespace

bool is_noise(std::string_view call) {
  constexpr auto kParts = std::to_array<std::string_view>(
      {"GetDevice", "SetDevice", "LastError", "CallConfiguration", "EventQuery", "IsCapturing",
       "GetCaptureInfo", "ExchangeStreamCaptureMode", "CtxGet", "CtxSetCurrent", "GetProcAddress",
       "GetAttribute", "GetFunction", "DriverEntryPoint", "Occupancy", "GetStreamDeviceId"});
  return std::ranges::any_of(
      kParts, [call](std::string_view part) { return call.find(part) != std::string_view::npos; });
}

Call describe_call(tw_category category, std::string_view name) {
  if (is_noise(name)) return {};
  const std::size_t launch = name.find("Launch");
  return {intern(category, name), launch != std::string_view::npos &&
                                      name.find("Kernel", launch) != std::string_view::npos};
}

tw_name* KernelNames::operator[](const char* mangled) {
  if (mangled == nullptr) mangled = "(unnamed)";
  const Map::value_type*& recent = recent_[std::bit_cast<std::uintptr_t>(mangled) % recent_.size()];
  if (recent != nullptr && std::strcmp(recent->first.c_str(), mangled) == 0) return recent->second;
  if (bytes_ > kMostBytes) *this = {};
  const auto [entry, added] = names_.try_emplace(mangled);
  if (added) {
    entry->second = intern(TW_KERNEL, demangled(entry->first));
    bytes_ += entry->first.size() + sizeof *entry;
  }
  recent = &*entry;
  return entry->second;
}

Sink::Sink(std::function<std::uint64_t()> read_clock) : read_clock_(std::move(read_clock)) {
  pending_.reserve(kBatchRecords);
}

void Sink::open() {
  const std::scoped_lock lock(mutex_);
  clock_ = VendorClock(VendorClock::Unit::kNanoseconds);
  epoch_ = tw_epoch();
  records_ = 0;
  saw_launch_ = saw_kernel_ = false;
  take_samples();
}

void Sink::close() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(epoch_, 0) == tw_epoch() && saw_launch_ && !saw_kernel_) {
    tw_count_loss("gpu_no_kernels", 1);
  }
}

void Sink::sample_clock() {
  const std::scoped_lock lock(mutex_);
  take_samples();
}

std::uint64_t Sink::records() {
  const std::scoped_lock lock(mutex_);
  return records_;
}

void Sink::take_samples() {
  if (epoch_ == 0) return;  // The vendor's library may be shutting down.
  if (!clock_.add(VendorClock::sample(read_clock_))) tw_count_loss("gpu_clock_stepped", 1);
  counter_.add(VendorClock::sample(tw_ticks));
}

Sink::Batch::Batch(Sink& sink) : sink_(sink), lock_(sink.mutex_) { sink_.take_samples(); }

Sink::Batch::~Batch() {
  store();
  if (sink_.epoch_ != tw_epoch()) return;
  if (unfinished_ != 0) tw_count_loss("gpu_unfinished", unfinished_);
  if (unstamped_ != 0) tw_count_loss("gpu_zero_times", unstamped_);
  if (misstamped_ != 0) tw_count_loss("gpu_bad_times", misstamped_);
}

void Sink::Batch::add_call(Call call, const tw_activity& activity, std::uint64_t start,
                           std::uint64_t end) {
  if (call.name == nullptr) return;
  sink_.saw_launch_ |= call.launches_kernel && !activity.failed;
  tw_activity named = activity;
  named.name = call.name;
  add(named, start, end);
}

void Sink::Batch::add_kernel(const char* mangled, tw_activity activity, std::uint64_t start,
                             std::uint64_t end) {
  activity.name = sink_.kernel_names_[mangled];
  const std::uint64_t before = sink_.records_;
  add(activity, start, end);
  sink_.saw_kernel_ |= sink_.records_ != before;
}

void Sink::Batch::add(const tw_activity& activity, std::uint64_t start, std::uint64_t end) {
  if (start == 0 || end == 0) {
    ++(start == 0 ? unstamped_ : unfinished_);
    return;
  }
  std::optional from = sink_.clock_(start);
  std::optional to = sink_.clock_(end);
  if (!from && !to) {
    from = sink_.counter_(start);
    to = sink_.counter_(end);
  }
  if (!from || !to || end < start) {
    ++misstamped_;
    return;
  }
  tw_activity& added = sink_.pending_.emplace_back(activity);
  added.start_ns = from->count();
  added.end_ns = std::max(*from, *to).count();
  ++sink_.records_;
  if (sink_.pending_.size() == kBatchRecords) store();
}

void Sink::Batch::store() {
  if (sink_.epoch_ == tw_epoch()) tw_add_activities(sink_.pending_.data(), sink_.pending_.size());
  sink_.pending_.clear();
}

}  // namespace tracewick::gpu
