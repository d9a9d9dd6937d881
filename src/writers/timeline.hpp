#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "writers/addresses.hpp"
#include "writers/flows.hpp"
#include "writers/own_rows.hpp"
#include "writers/selection.hpp"

namespace tracewick::writers {

struct ShownFlag {
  std::uint8_t flag;
  std::string_view key;
};

/// The flags that appear among a slice's arguments, as `true`.
inline constexpr auto kShownFlags =
    std::to_array<ShownFlag>({{trace::flag::kOpen, "open"},
                              {trace::flag::kClipped, "clipped"},
                              {trace::flag::kInherited, "inherited"},
                              {trace::flag::kContinued, "continued"}});

/// One row of a timeline. Its slices nest properly, and arrive in order.
struct Lane {
  const trace::Track* track = nullptr;  ///< Null for the lanes of an `OwnRow`.
  std::size_t number = 0;               ///< Counts up from 0 within the track.
  Address address;
  std::int64_t home_tid = 0;  ///< The tid of the track's lane 0.
  std::string name;

  [[nodiscard]] bool is_stream() const {
    return track != nullptr && track->kind == trace::TrackKind::kStream;
  }
};

/// A format that a viewer draws as a timeline.
class Timeline {
 public:
  Timeline() = default;
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  Timeline(Timeline&&) = delete;
  Timeline& operator=(Timeline&&) = delete;
  virtual ~Timeline() = default;

  virtual void begin_part(const trace::Part& part) = 0;
  virtual void begin_process(const trace::Process& process, std::int64_t pid) = 0;
  /// Precedes the lane's first event.
  virtual void add_lane(const Lane& lane) = 0;
  virtual void add_span(const Lane& lane, const Span& span) = 0;
  virtual void add_slice(const Lane& lane, const trace::Slice& slice, Arrows arrows) = 0;
  virtual void add_sample(const Lane& lane, const trace::Slice& sample) = 0;
  /// Ends all lanes added since the last call.
  virtual void end_track() = 0;
};

/// Arranges every selected slice in lanes, and hands it to the timeline.
void draw(Selection& selection, std::span<Addresses> addresses, Timeline& timeline);

/// The process's name, with its rank and its real pid where those add something.
std::string title_of(const trace::Process& process, std::int64_t shown_pid);

}  // namespace tracewick::writers
