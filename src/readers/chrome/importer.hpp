#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "readers/chrome/arguments.hpp"
#include "readers/chrome/event.hpp"
#include "readers/chrome/spans.hpp"
#include "readers/imported/draft.hpp"
#include "readers/imported/hash_table.hpp"

namespace tracewick::readers::chrome {

/// Turns events, in the order of their file, into the slices and notes of a draft.
class Importer {
 public:
  explicit Importer(imported::Draft& draft) : draft_(draft), arguments_(draft), spans_(draft) {}

  void add(const Event& event);
  void finish() { spans_.finish(arguments_); }

 private:
  /// The kinds of raw track that one pid and tid can have.
  enum Side : std::uint8_t { kHost, kHostChildrenFirst, kDevice, kAsync, kCounters, kSides };
  static constexpr imported::RawTrackId kNoRawTrack = ~imported::RawTrackId{0};

  struct KnownName {
    trace::NameId id = 0;
    Side side = kHost;
    bool marks_profiler_window = false;
    bool was_mended = false;
  };
  struct KnownThread {
    std::int64_t pid = 0;
    std::int64_t tid = 0;
    bool has_pseudo_pid = false;
    std::array<imported::RawTrackId, kSides> raw_tracks{};
  };

  void add_slice(const Event& event);
  void add_edge(const Event& event, bool begins);
  void add_counters(const Event& event);
  bool add_memory(const Event& event);
  void add_sample(imported::RawTrackId raw_track, trace::Nanos time, trace::NameId name,
                  double value);
  void add_metadata(const Event& event);

  KnownName name_for(const Event& event);
  trace::NameId counter_named(const std::string& text);
  KnownThread& thread_for(const Event& event);
  std::int64_t number_for(std::string_view raw);
  imported::RawTrackId raw_track_for(KnownThread& thread, Side side);
  imported::RawTrackId place(KnownThread& thread, Side side, const Meaning& meaning);

  imported::Draft& draft_;
  ArgumentCache arguments_;
  Spans spans_;
  imported::HashTable<KnownName> names_;
  imported::HashTable<trace::NameId> counters_;
  imported::HashTable<KnownThread> threads_;
  imported::HashTable<bool> metadata_seen_;
  std::map<std::string, std::int64_t> invented_ids_;
};

}  // namespace tracewick::readers::chrome
