#pragma once

// The payloads of the device stream. Their times are `CLOCK_MONOTONIC` nanoseconds, not ticks, so
// that a duration is exactly what the vendor reported.

#include <array>
#include <cstdint>

#include "format/records.hpp"

namespace tracewick::format {

inline constexpr std::uint32_t kNoStream = ~0U;

#pragma pack(push, 1)

struct DeviceRecord {
  std::int64_t start_ns;
  std::int64_t end_ns;
  std::uint64_t link;  ///< The vendor's correlation id.
  NameId name;
};

/// A call of a run-time or driver API.
struct DeviceCall {
  static constexpr unsigned kType = 26;
  DeviceRecord activity;
  std::uint32_t tid;
  std::uint8_t failed;
};

/// A copy, a memset, a synchronisation, or a kernel of unknown shape.
struct DeviceWork {
  static constexpr unsigned kType = 27;
  DeviceRecord activity;
  std::uint32_t device;
  std::uint32_t stream;
  std::uint64_t bytes;  ///< 0 if unknown.
};

struct KernelShape {
  std::array<std::uint32_t, 3> grid;
  std::array<std::uint16_t, 3> block;
  std::uint16_t registers;  ///< 0 if unknown.
  std::uint32_t shared_bytes;
};

struct Kernel {
  static constexpr unsigned kType = 28;
  DeviceRecord activity;
  std::uint32_t device;
  std::uint32_t stream;
  KernelShape shape;
};

/// Stored among the milestones, so that it outlives the ring of events. Each record replaces the
/// previous one. It is followed by `StalledWork` in launch order, or by none if the stall is over.
struct DeviceStall {
  static constexpr unsigned kType = 29;
  std::int64_t seen_ns;
  std::int64_t listed_until_ns;  ///< All communication launched earlier has ended, or is listed.
};

struct StalledWork {
  std::int64_t launched_ns;
  std::int64_t start_ns;  ///< 0 if it may still be queued.
  std::uint64_t link;
  NameId name;
  std::uint32_t device;
  std::uint32_t stream;
  std::uint32_t tid;  ///< 0 if its launch is unknown.
};

#pragma pack(pop)

static_assert(sizeof(DeviceCall) == 33 && sizeof(DeviceWork) == 44 && sizeof(Kernel) == 60);
static_assert(sizeof(DeviceStall) == 16 && sizeof(StalledWork) == 40);

}  // namespace tracewick::format
