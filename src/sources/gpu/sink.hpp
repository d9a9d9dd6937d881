#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "recorder/api.h"
#include "sources/gpu/vendor_clock.hpp"

namespace tracewick::gpu {

inline tw_name* intern(tw_category category, std::string_view text) {
  return tw_intern(category, as_text(text), {}, 0);
}

/// One function of a vendor's API.
struct Call {
  tw_name* name = nullptr;  ///< Null for one that is not worth recording.
  bool launches_kernel = false;
};

Call describe_call(tw_category category, std::string_view name);
/// The many calls that only ask a question or pick a device.
bool is_noise(std::string_view call);

/// Demangles each kernel's name once.
class KernelNames {
 public:
  tw_name* operator[](const char* mangled);

 private:
  using Map = std::unordered_map<std::string, tw_name*>;
  static constexpr std::size_t kMostBytes = std::size_t{32} << 20U;

  Map names_;
  std::size_t bytes_ = 0;
  /// By address, which a vendor may reuse for another name: the text is still compared.
  std::array<const Map::value_type*, 4093> recent_{};
};

/// Puts a vendor's records on our clock, and stores or counts each.
class Sink {
 public:
  /// Holds the sink for one buffer of records.
  class Batch {
   public:
    explicit Batch(Sink& sink);
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch();

    void add_call(Call call, const tw_activity& activity, std::uint64_t start, std::uint64_t end);
    void add_kernel(const char* mangled, tw_activity activity, std::uint64_t start,
                    std::uint64_t end);
    /// `start` and `end` are on the vendor's clock.
    void add(const tw_activity& activity, std::uint64_t start, std::uint64_t end);

   private:
    void store();

    Sink& sink_;
    std::scoped_lock<std::mutex> lock_;
    std::uint64_t unfinished_ = 0;
    std::uint64_t unstamped_ = 0;
    std::uint64_t misstamped_ = 0;
  };

  explicit Sink(std::function<std::uint64_t()> read_clock);

  /// Records that arrive before `open` or after `close` belong to no recording.
  void open();
  /// Counts launches without a single kernel.
  void close();
  void sample_clock();
  /// Since `open`.
  std::uint64_t records();

 private:
  static constexpr std::size_t kBatchRecords = 256;

  void take_samples();

  std::mutex mutex_;
  std::function<std::uint64_t()> read_clock_;
  VendorClock clock_{VendorClock::Unit::kNanoseconds};
  /// Once torch.profiler has run, CUPTI stamps records with the CPU's counter for good.
  VendorClock counter_{VendorClock::Unit::kTicks};
  KernelNames kernel_names_;
  std::vector<tw_activity> pending_;
  std::uint32_t epoch_ = 0;
  std::uint64_t records_ = 0;
  bool saw_launch_ = false;
  bool saw_kernel_ = false;
};

}  // namespace tracewick::gpu
