#pragma once

// Records are made of 16-bit units. The first unit is the tag, and is stored last; a zero tag
// ends a chunk's data.
//
//   15           2 1 0
//   [ ticks      | 0 1 ] [ name        ]              begin
//   [ ticks      | 1 0 ]                              end
//   [ ticks, low | 1 1 ] [ ticks, high ]              advance the time
//   [ type       | 0 0 ] [ length      ] payload...   everything else

#include <cstddef>
#include <cstdint>

#include "format/file.hpp"

namespace tracewick::format {

using Unit = std::uint16_t;

enum class Form : std::uint8_t { kTyped = 0, kBegin = 1, kEnd = 2, kAdvance = 3 };

inline constexpr unsigned kFormBits = 2;
inline constexpr unsigned kValueBits = 14;
inline constexpr Ticks kShortDeltaLimit = Ticks{1} << kValueBits;
inline constexpr Ticks kAdvanceLimit = Ticks{1} << (kValueBits + 16);
inline constexpr std::uint32_t kShortNameLimit = 1U << 16U;
inline constexpr std::size_t kMaxTextBytes = 12'000;
inline constexpr std::size_t kMaxListedFrames = 1000;
inline constexpr std::size_t kMaxListedRanges = 200;

constexpr Unit make_tag(Form form, std::uint64_t value) {
  return static_cast<Unit>((value << kFormBits) | static_cast<unsigned>(form));
}
constexpr Form form_of(Unit tag) { return static_cast<Form>(tag & 3U); }
constexpr unsigned value_of(Unit tag) { return tag >> kFormBits; }
constexpr std::size_t typed_record_units(std::size_t payload_bytes) {
  return 2 + ((payload_bytes + 1) / 2);
}

/// Ids count up from 1 in each file.
using NameId = std::uint32_t;
inline constexpr NameId kUnnamed = 0;

enum class Category : std::uint8_t {
  kPythonCall = 0,
  kCCall = 1,
  kOperator = 2,
  kAnnotation = 3,
  kDataWait = 4,
  kGarbageCollection = 5,
  kCounter = 6,
  kText = 7,  ///< Text that names no event, such as an input's type.
  kCompile = 8,
  kRuntimeCall = 9,
  kDriverCall = 10,
  kKernel = 11,
  kCopy = 12,
  kMemset = 13,
  kDeviceSync = 14,
};

/// As `tw_kinship` in recorder/api.h.
enum class Kinship : std::uint8_t { kUnknown, kAlike, kPartner };

enum class StepSource : std::uint8_t { kOptimizer = 0, kProfilerStep = 1, kMarked = 2 };

enum class SpanKind : std::uint8_t { kStage = 0, kImport = 1, kPhase = 2 };

enum class Origin : std::uint8_t {
  kSeen = 0,
  kAlreadyRunning = 1,  ///< Found on the stack when recording began.
  kInherited = 2,       ///< Found on the stack after a fork.
  kResumed = 3,         ///< Continues a suspended call, which was counted before.
};

// The payloads. A later release may add types, but changes none of these.
#pragma pack(push, 1)

struct ListedFrame {
  Ticks start;
  NameId name;
  Origin origin;
};

/// Opens one thread's run of records, which can be read without any before it.
/// Followed by the innermost `ListedFrame`s of its stack, outermost first.
struct Segment {
  static constexpr unsigned kType = 1;
  Ticks time;
  std::uint32_t thread;  ///< Unlike a tid, never reused.
  std::uint32_t tid;
  std::uint32_t ordinal;  ///< Counts the thread's segments, so that a gap shows.
  std::uint32_t depth;
};

/// Followed by the text.
struct ThreadName {
  static constexpr unsigned kType = 2;
};

/// For gaps too long for an advance.
struct SetTime {
  static constexpr unsigned kType = 3;
  Ticks time;
};

struct WideBegin {
  static constexpr unsigned kType = 4;
  NameId name;
  Origin origin;
};

/// Ranges stand apart from the stack: they need not nest, and may end on another thread.
struct RangeBegin {
  static constexpr unsigned kType = 5;
  std::uint64_t token;
  NameId name;
};

struct RangeEnd {
  static constexpr unsigned kType = 6;
  std::uint64_t token;
};

/// Repeats, at the start of a segment, a range that began before it.
struct OpenRange {
  static constexpr unsigned kType = 7;
  std::uint64_t token;
  NameId name;
};

struct Instant {
  static constexpr unsigned kType = 8;
  NameId name;
};

struct Counter {
  static constexpr unsigned kType = 9;
  double value;
  NameId name;
};

/// Followed by `rank` 64-bit sizes. The next `members` inputs make up a list.
struct Input {
  NameId type;
  std::uint16_t rank;
  std::uint16_t members;
};

/// Describes the slice begun last. Followed by its `Input`s.
struct Inputs {
  static constexpr unsigned kType = 10;
};

/// As `Inputs`, but an input with `kValues` members has no shape: its sizes are its own numbers.
struct InputsWithValues {
  static constexpr unsigned kType = 55;
  static constexpr std::uint16_t kValues = 0xFFFF;
};

/// Autograd's sequence number for the operator begun last. It identifies the operator's node, or
/// the next node to be made.
struct Sequence {
  static constexpr unsigned kType = 56;
  std::uint32_t number;
};

/// The slice begun last is a call of this module.
struct ModuleCall {
  static constexpr unsigned kType = 57;
  NameId path;
};

/// A slice reported after it ended, for any thread. Only older traces have these.
struct PastSlice {
  static constexpr unsigned kType = 11;
  Ticks start;
  Ticks end;
  NameId name;
  std::uint32_t tid;
};

/// Followed by the text and then the file.
struct Name {
  static constexpr unsigned kType = 12;
  NameId id;
  std::uint32_t line;
  std::uint16_t text_bytes;
  Category category;
};

struct Clocks {
  static constexpr unsigned kType = 13;
  ClockSample sample;
};

struct Step {
  static constexpr unsigned kType = 14;
  Ticks start;
  Ticks end;
  std::uint64_t series;
  std::int64_t number;
  std::uint32_t tid;
  StepSource source;
  Kinship kinship;  ///< Older records end before it.
};

/// Followed by its name.
struct SpanBegin {
  static constexpr unsigned kType = 15;
  Ticks time;
  std::uint32_t id;
  std::uint32_t compilation;  ///< The compilation that a stage belongs to.
  std::uint32_t tid;
  SpanKind kind;
};

struct SpanEnd {
  static constexpr unsigned kType = 16;
  Ticks time;
  std::uint32_t id;
};

/// Followed by a key, a zero byte and a value. The last value of a key counts.
struct Fact {
  static constexpr unsigned kType = 17;
  std::uint32_t compilation;
};

/// This process or a child of it has failed. Followed by the text in src/format/README.md.
struct Ending {
  static constexpr unsigned kType = 22;
  /// Added to the status of a call of `sys.exit`, whose exception the job may yet catch.
  static constexpr std::int32_t kOnlyRequested = 256;
  /// The status for an exception that ended only a thread.
  static constexpr std::int32_t kOfAThread = 512;
  /// Like `kOfAThread`, for a thread that has ended a step.
  static constexpr std::int32_t kOfALoop = 513;
  /// The text for a child that the kernel killed for lack of memory.
  static constexpr std::string_view kOomKilled = "oom";
  Ticks time;
  std::uint32_t pid;
  std::int32_t status;  ///< Negative for a signal.
};

#pragma pack(pop)

static_assert(sizeof(ListedFrame) == 13 && sizeof(Segment) == 24 && sizeof(WideBegin) == 5 &&
              sizeof(RangeBegin) == 12 && sizeof(Counter) == 12 && sizeof(Input) == 8 &&
              sizeof(PastSlice) == 24 && sizeof(Name) == 11 && sizeof(Step) == 38 &&
              sizeof(SpanBegin) == 21);

}  // namespace tracewick::format
