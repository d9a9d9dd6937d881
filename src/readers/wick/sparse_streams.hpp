#pragma once

#include <vector>

#include "readers/wick/preparation.hpp"
#include "readers/wick/process_file.hpp"
#include "trace/part.hpp"

namespace tracewick::readers::wick {

struct Milestones {
  std::vector<format::ClockSample> samples;
  std::vector<format::Step> steps;
  PreparationRecords preparation;
};

/// Translates a file's name ids. One that the file does not define is `(unnamed)`.
class NameMap {
 public:
  explicit NameMap(trace::Names& names);

  void define(const format::Name& record, std::string_view tail);
  trace::NameId operator[](format::NameId id) const {
    return id < ids_.size() ? ids_[id] : unnamed_;
  }
  [[nodiscard]] trace::NameId unnamed() const { return unnamed_; }

 private:
  trace::Names& names_;
  trace::NameId unnamed_;
  std::vector<trace::NameId> ids_;
};

/// Reads the milestones and, unless `names` is null, the definitions. For a live job, call it
/// after reading the events, so that every name they use is there.
Milestones read_sparse_streams(const ProcessFile& file, NameMap* names, trace::Losses& losses);

}  // namespace tracewick::readers::wick
