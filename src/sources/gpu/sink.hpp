#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "recorder/api.h"
#include "sources/gpu/backlog.hpp"
#include "sources/gpu/vendor_clock.hpp"

namespace tracewick::gpu {

inline tw_name* intern(tw_category category, std::string_view text) {
  return tw_intern(category, as_text(text), {}, 0);
}

/// For a callback from a vendor's C code, which no exception may reach.
template <typename Work>
void contained(const Work& work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    tw_source_failed("GPU activity is being lost", error.what());
  }
}

/// One function of a vendor's API.
struct Call {
  tw_name* name = nullptr;  ///< Null for one that is not worth recording.
  bool launches_kernel = false;
  int captures = 0;  ///< 1 if it begins the capture of a graph, and -1 if it ends one.
};

Call describe_call(tw_category category, std::string_view name);
/// True for the many calls that only query something or pick a device.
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
  /// A cache by address. A vendor may reuse an address, so the text is still compared.
  std::array<const Map::value_type*, 4093> recent_{};
};

/// Puts a vendor's records on our clock, and stores or counts each.
class Sink {
 public:
  /// Locks the sink while one buffer of records is added.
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
    /// `drains` if the host waited for all of its stream's work, or of its device's.
    void add_wait(const tw_activity& activity, bool drains, std::uint64_t start, std::uint64_t end);

   private:
    /// False if it has no usable times.
    bool add_work(const tw_activity& activity, bool is_kernel, std::uint64_t start,
                  std::uint64_t end);
    /// Returns the stored record, valid until the next `put`, or null if its times are unusable.
    const tw_activity* put(const tw_activity& activity, std::uint64_t start, std::uint64_t end);

    Sink& sink_;
    std::scoped_lock<std::mutex> lock_;
    std::uint64_t unfinished_ = 0;
    std::uint64_t forced_out_ = 0;
    std::uint64_t unstamped_ = 0;
    std::uint64_t misstamped_ = 0;
  };

  explicit Sink(std::function<std::uint64_t()> read_clock);

  /// Records that arrive before `open` or after `close` belong to no recording.
  void open();
  /// Counts a loss if kernels were launched but none was delivered.
  void close();
  void sample_clock();
  /// The counts since `open`.
  std::uint64_t records();
  std::uint64_t kernels();
  /// Whether the calls so far leave the capture of a graph open.
  bool is_capturing();
  /// Whether the work of the latest recorded kernel launch, or later work, has been delivered.
  bool has_all_launched_work();

  // These two handle a stalled device. `deliver` makes batches on this thread, and their work
  // without an end time is stored as the stall.

  /// For records that the vendor will not send again.
  void take_by_force(const std::function<void()>& deliver);
  /// For records that will still come. Only the stall is stored, until `end_preview`.
  void preview(const std::function<void()>& deliver);
  void end_preview();
  /// The devices have ended all their work.
  void note_idle();

 private:
  static constexpr std::size_t kBatchRecords = 256;
  enum class Mode : std::uint8_t { kUsual, kForced, kPreview };

  void take_samples();
  static void run_as(Mode mode, const std::function<void()>& deliver);
  // These need the lock.
  [[nodiscard]] bool is_storing() const { return epoch_ == tw_epoch() && mode_ != Mode::kPreview; }
  Backlog& backlog() { return mode_ == Mode::kPreview ? previewed_ : backlog_; }
  void store();
  void store_ended(bool all);
  void store_stall(const Backlog& work);

  std::mutex mutex_;
  std::function<std::uint64_t()> read_clock_;
  VendorClock clock_{VendorClock::Unit::kNanoseconds};
  /// Once torch.profiler has run, CUPTI stamps records with the CPU's counter for good.
  VendorClock counter_{VendorClock::Unit::kTicks};
  KernelNames kernel_names_;
  std::vector<tw_activity> pending_;
  Backlog backlog_;
  Backlog previewed_;
  /// A vendor's thread may deliver meanwhile, so each batch takes the mode of its own thread.
  static inline thread_local Mode thread_mode_ = Mode::kUsual;
  Mode mode_ = Mode::kUsual;
  bool shows_stall_ = false;
  int captures_ = 0;
  std::uint64_t kernels_ = 0;
  std::uint32_t epoch_ = 0;
  std::uint64_t records_ = 0;
  std::optional<std::uint64_t> last_launch_;  // These two are links.
  std::uint64_t last_work_ = 0;
};

}  // namespace tracewick::gpu
