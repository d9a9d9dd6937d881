#include "sources/gpu/sink.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <bit>
#include <chrono>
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

std::int64_t monotonic_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

bool is_noise(std::string_view call) {
  constexpr auto kParts = std::to_array<std::string_view>({"GetDevice",
                                                           "SetDevice",
                                                           "LastError",
                                                           "CallConfiguration",
                                                           "EventQuery",
                                                           "StreamQuery",
                                                           "IsCapturing",
                                                           "GetCaptureInfo",
                                                           "ExchangeStreamCaptureMode",
                                                           "CtxGet",
                                                           "CtxSetCurrent",
                                                           "GetProcAddress",
                                                           "GetAttribute",
                                                           "GetFunction",
                                                           "DriverEntryPoint",
                                                           "Occupancy",
                                                           "GetStreamDeviceId",
                                                           "GetName",
                                                           "GetErrorString",
                                                           "GetErrorName",
                                                           "GetVersion",
                                                           "GetFuncBySymbol"});
  return std::ranges::any_of(
      kParts, [call](std::string_view part) { return call.find(part) != std::string_view::npos; });
}

Call describe_call(tw_category category, std::string_view name) {
  if (is_noise(name)) return {};
  const std::size_t launch = name.find("Launch");
  Call call{intern(category, name), launch != std::string_view::npos &&
                                        name.find("Kernel", launch) != std::string_view::npos};
  if (name.find("StreamBeginCapture") != std::string_view::npos) call.captures = 1;
  if (name.find("StreamEndCapture") != std::string_view::npos) call.captures = -1;
  return call;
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
  records_ = kernels_ = 0;
  captures_ = 0;
  last_launch_.reset();
  last_work_ = 0;
  backlog_ = {};
  store_stall(backlog_);
  take_samples();
}

void Sink::close() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(epoch_, 0) == tw_epoch() && last_launch_ && kernels_ == 0) {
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
  counter_.add(VendorClock::sample(read_cpu_counter));
}

std::uint64_t Sink::kernels() {
  const std::scoped_lock lock(mutex_);
  return kernels_;
}

bool Sink::is_capturing() {
  const std::scoped_lock lock(mutex_);
  return captures_ > 0;
}

bool Sink::has_all_launched_work() {
  const std::scoped_lock lock(mutex_);
  return last_work_ >= last_launch_.value_or(0);
}

void Sink::run_as(Mode mode, const std::function<void()>& deliver) {
  thread_mode_ = mode;
  contained(deliver);
  thread_mode_ = Mode::kUsual;
}

void Sink::take_by_force(const std::function<void()>& deliver) {
  const std::int64_t before = monotonic_ns();
  run_as(Mode::kForced, deliver);
  const std::scoped_lock lock(mutex_);
  const std::uint64_t overtaken = backlog_.admit(before);
  if (overtaken != 0 && is_storing()) {
    tw_count_loss("gpu_forced_out", -overtaken);
    tw_count_loss("gpu_zero_times", overtaken);
  }
  store_stall(backlog_);
}

void Sink::preview(const std::function<void()>& deliver) {
  {
    const std::scoped_lock lock(mutex_);
    previewed_ = backlog_;
  }
  run_as(Mode::kPreview, deliver);
  const std::scoped_lock lock(mutex_);
  previewed_.take_ended();
  previewed_.admit(monotonic_ns());
  store_stall(previewed_);
}

void Sink::end_preview() {
  const std::scoped_lock lock(mutex_);
  store_stall(backlog_);
}

void Sink::note_idle() {
  const std::scoped_lock lock(mutex_);
  store_ended(true);
  store_stall(backlog_);
}

void Sink::store() {
  if (is_storing()) tw_add_activities(pending_.data(), pending_.size());
  pending_.clear();
}

void Sink::store_ended(bool all) {
  const auto ended = backlog_.take_ended(all);
  if (!ended) return;
  if (is_storing()) tw_add_activities(ended->data(), ended->size());
  store_stall(backlog_);
}

void Sink::store_stall(const Backlog& work) {
  const std::vector<tw_unfinished> list = work.list();
  if ((std::exchange(shows_stall_, !list.empty()) || shows_stall_) && is_storing())
    tw_note_stall(list.data(), list.size(), monotonic_ns());
}

Sink::Batch::Batch(Sink& sink) : sink_(sink), lock_(sink.mutex_) {
  sink_.mode_ = thread_mode_;
  sink_.take_samples();
}

Sink::Batch::~Batch() {
  sink_.store();
  const bool is_storing = sink_.is_storing();
  sink_.mode_ = Mode::kUsual;
  if (!is_storing) return;
  contained([this] { sink_.store_ended(false); });
  if (unfinished_ != 0) tw_count_loss("gpu_unfinished", unfinished_);
  if (forced_out_ != 0) tw_count_loss("gpu_forced_out", forced_out_);
  if (unstamped_ != 0) tw_count_loss("gpu_zero_times", unstamped_);
  if (misstamped_ != 0) tw_count_loss("gpu_bad_times", misstamped_);
}

void Sink::Batch::add_call(Call call, const tw_activity& activity, std::uint64_t start,
                           std::uint64_t end) {
  if (call.name == nullptr) return;
  if (sink_.mode_ != Mode::kPreview) {
    if (call.launches_kernel && !activity.failed && sink_.captures_ == 0)
      sink_.last_launch_ = std::max(sink_.last_launch_.value_or(0), activity.link);
    if (call.captures < 0 || !activity.failed) sink_.captures_ += call.captures;
  }
  tw_activity named = activity;
  named.name = call.name;
  if (const tw_activity* const added = put(named, start, end)) sink_.backlog().note_call(*added);
}

void Sink::Batch::add_kernel(const char* mangled, tw_activity activity, std::uint64_t start,
                             std::uint64_t end) {
  activity.name = sink_.kernel_names_[mangled];
  if (add_work(activity, true, start, end) && sink_.mode_ != Mode::kPreview) ++sink_.kernels_;
}

void Sink::Batch::add(const tw_activity& activity, std::uint64_t start, std::uint64_t end) {
  add_work(activity, false, start, end);
}

void Sink::Batch::add_wait(const tw_activity& activity, bool drains, std::uint64_t start,
                           std::uint64_t end) {
  const tw_activity* const added = put(activity, start, end);
  if (added != nullptr && drains) sink_.backlog().note_wait(*added);
}

bool Sink::Batch::add_work(const tw_activity& activity, bool is_kernel, std::uint64_t start,
                           std::uint64_t end) {
  if (end == 0 && sink_.mode_ != Mode::kUsual) {
    tw_activity unfinished = activity;
    std::optional from = sink_.clock_(start);
    if (!from) from = sink_.counter_(start);
    unfinished.start_ns = from ? from->count() : 0;
    sink_.backlog().add(unfinished);
    ++forced_out_;
    return true;
  }
  const tw_activity* const added = put(activity, start, end);
  sink_.last_work_ = std::max(sink_.last_work_, activity.link);
  if (added != nullptr) sink_.backlog().note_finished(*added, is_kernel);
  return added != nullptr;
}

const tw_activity* Sink::Batch::put(const tw_activity& activity, std::uint64_t start,
                                    std::uint64_t end) {
  if (start == 0 || end == 0) {
    ++(start == 0 ? unstamped_ : unfinished_);
    return nullptr;
  }
  std::optional from = sink_.clock_(start);
  std::optional to = sink_.clock_(end);
  if (!from && !to) {
    from = sink_.counter_(start);
    to = sink_.counter_(end);
  }
  if (!from || !to || end < start) {
    ++misstamped_;
    return nullptr;
  }
  if (sink_.pending_.size() == kBatchRecords) sink_.store();
  tw_activity& added = sink_.pending_.emplace_back(activity);
  added.start_ns = from->count();
  added.end_ns = std::max(*from, *to).count();
  ++sink_.records_;
  return &added;
}

}  // namespace tracewick::gpu
