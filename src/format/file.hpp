#pragma once

// The layout of one process's file: a header, then chunks of records. See src/format/README.md.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tracewick::format {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::array<char, 8> kMagic = {'\x89', 'W', 'I', 'C', 'K', '\r', '\n', '\0'};
inline constexpr std::uint32_t kVersion = 1;
inline constexpr std::string_view kFileSuffix = ".rec";
/// Makes a folder a trace folder. python/tracewick/settings/folder.py writes it.
inline constexpr std::string_view kMarkerFile = "job.txt";
inline constexpr std::size_t kHeaderBytes = 4096;
inline constexpr std::size_t kChunkBytes = 32768;

constexpr std::size_t chunk_offset(std::size_t index) {
  return kHeaderBytes + (index * kChunkBytes);
}

/// A reading of the counter that stamps events.
using Ticks = std::uint64_t;

/// Three clocks, read at one moment.
struct ClockSample {
  Ticks ticks;
  std::int64_t monotonic_ns;
  std::int64_t realtime_ns;
};

/// Text in a field of fixed size, padded with zeros.
template <std::size_t kSize>
struct FixedText {
  std::array<char, kSize> bytes;

  [[nodiscard]] std::string_view view() const {
    const std::string_view all(bytes.data(), kSize);
    return all.substr(0, all.find('\0'));
  }
  void assign(std::string_view text) {
    bytes = {};
    text.copy(bytes.data(), kSize);
  }
};

/// Kinds are stored by name, so that an older reader can still report a newer one.
struct LossCounter {
  FixedText<32> kind;
  std::uint64_t count;
};

/// Tells one process from all others, also after its pid has been reused.
struct ProcessIdentity {
  std::uint32_t pid;
  std::uint32_t parent_pid;
  std::uint64_t start_time;  ///< Field 22 of /proc/PID/stat.
  std::uint64_t pid_namespace;
  FixedText<40> boot_id;
  FixedText<64> host;
};

inline constexpr std::int64_t kNoRank = -1;

/// What sources learn about the process as it runs. A forked child starts with its parent's.
struct ProcessFacts {
  std::int64_t rank = kNoRank;
  double call_cost_ns = 0;
  double operator_cost_ns = 0;
  FixedText<256> name{};
};

/// Where the streams and threads are writing now, so that a reader can find the present quickly.
struct OpenChunks {
  enum class State : std::uint8_t { kIncomplete = 0, kComplete = 1 };
  State state;
  std::array<std::uint32_t, 127> numbers;  ///< A chunk's index plus one, or 0.
};

/// Written after the recording has stopped, by the exiting process or by `tracewick run`.
struct ExitStatus {
  std::int64_t monotonic_ns;
  std::int64_t status;  ///< Negative for a signal. Zero for success, and while it is not known.
};

/// How the command of `tracewick run` ended, if it was not itself recorded, as with a shell script.
struct CommandEnding {
  ExitStatus exit;  ///< Its time is 0 if nothing was noted.
  FixedText<64> name;
};

struct FileHeader {
  std::array<char, 8> magic;
  std::uint32_t version;
  std::uint32_t ended;  ///< 1 once the recording was stopped, or the process exited or exec'ed.
  /// There are two samples, so that the counter's rate is known however early the process dies.
  std::array<ClockSample, 2> first_samples;
  Ticks min_duration;
  Ticks loop_start;  ///< When the first sign of a training loop was seen, or 0.
  ProcessIdentity process;
  ProcessFacts facts;
  std::array<LossCounter, 64> losses;
  OpenChunks open_chunks;
  /// 1 while a chunk's events are moving into the totals.
  std::uint8_t folding;
  ExitStatus exit;
  /// When the trace folder was made, or 0. It tells runs apart if their files are copied together.
  std::int64_t folder_made_ns;
  /// The index plus one of the chunk that begins with the record `Progress`, or 0.
  std::uint64_t history_chunk;
  CommandEnding command;
  /// The index plus one of the chunk that holds the record `Samples`, or 0.
  std::uint64_t samples_chunk;
  /// The kernel's count of OOM kills at the latest sample, plus one. 0 if unknown.
  std::uint64_t oom_kills;
  /// 1 if the process ended by SIGKILL, and the count of OOM kills had risen by then.
  std::uint64_t was_oom_killed;
  /// The index plus one of the chunk that holds the record `Stacks`, or 0.
  std::uint64_t stacks_chunk;
  /// The peak growth of the process's resident shared memory since its first step.
  std::int64_t shared_growth_bytes;
  /// The process's system CPU time, and the bytes that it has faulted in, since its first step.
  std::int64_t kernel_ns;
  std::int64_t faulted_bytes;
};
static_assert(sizeof(FileHeader) == 3736 && offsetof(FileHeader, losses) == 488);

enum class Stream : std::uint8_t {
  kUnused = 0,
  kEvents = 1,        ///< A ring of dense events.
  kMilestones = 2,    ///< A separate ring of steps and clock samples.
  kDefinitions = 3,   ///< Names. Never overwritten.
  kPreparation = 4,   ///< A ring of compilations, imports and named phases.
  kCollectives = 5,   ///< A ring of calls to other ranks.
  kDevice = 6,        ///< GPU activity. It shares the ring of events.
  kTotals = 7,        ///< Sums of the events that were overwritten.
  kHistory = 8,       ///< Stretches of the whole run, updated in place.
  kRequests = 9,      ///< A ring of requests to a server.
  kEngineSteps = 10,  ///< A ring of the steps of its engine.
};

struct ChunkHeader {
  /// Unique in the file, and rising. Zero while the chunk is unused or being cleared.
  std::uint64_t sequence;
  Stream stream;
  std::uint8_t sealed;  ///< 1 once nothing more will be added.
  std::uint8_t kept;    ///< 1 once it has left its ring for a snapshot.
  std::uint8_t reserved;
  /// The index plus one of the chunk that this chunk's first writer used before, or 0.
  std::uint32_t previous;
};
static_assert(sizeof(ChunkHeader) == 16);

}  // namespace tracewick::format
