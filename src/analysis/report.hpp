#pragma once

// The report in its two stages: each part is summarised alone, and the summaries are joined.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/table_types.hpp"
#include "trace/fold.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis {

/// Every table of the report. Parts are summarised in parallel, then joined in their order.
/// Unreadable parts are listed in `unreadable`; if no part can be read, it throws `FileError`.
/// `is_brief` leaves empty the tables that grow with the number of steps.
Tables report(const trace::Trace& trace, trace::Progress& progress, bool is_brief = false);

/// The same tables with only what needs no scan of slices, such as processes and steps.
Tables outline(const trace::Trace& trace);

// The functions below run the two stages in different processes, which pass bytes to each other.

/// A fingerprint of the packed types. It must be equal in all of those processes.
std::string stage_layout();
std::string packed_summary(const trace::PartSource& source, trace::PartNumber number,
                           bool is_brief);
/// Reads a part again, to answer the questions that `Joiner::finish` may ask.
std::string packed_answers(const trace::PartSource& source, std::string_view questions);

class Joiner {
 public:
  /// Takes the positions of parts, each with its questions. Returns `packed_answers` for each, or
  /// nothing for a part that can no longer be reached.
  using AskParts = std::function<std::vector<std::optional<std::string>>(
      const std::vector<std::pair<std::uint32_t, std::string>>&)>;

  Joiner();
  Joiner(const Joiner&) = delete;
  Joiner& operator=(const Joiner&) = delete;
  ~Joiner();

  /// Call one of these two for each part, in the trace's order.
  void add(std::string_view summary);
  void add_unreadable(const std::filesystem::path& file, const std::string& error);

  Tables finish(const AskParts& ask) &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tracewick::analysis
