#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "trace/part.hpp"
#include "writers/arrow/batch.hpp"

namespace tracewick::writers::arrow {

/// The tables that have a row for each event. They are never held: each scan reads the trace.
class EventTables : public std::enable_shared_from_this<EventTables> {
 public:
  EventTables(trace::Trace trace, std::shared_ptr<trace::Progress> progress);

  /// `slices`, `counters` and `collective_calls`. They keep this object alive.
  std::vector<Table> tables();
  /// The losses of the parts that scans have reached so far.
  [[nodiscard]] trace::Losses losses();

 private:
  void for_each_part(const std::function<void(const trace::Part&)>& visit);
  std::shared_ptr<const trace::Part> open(std::size_t index);

  trace::Trace trace_;
  std::shared_ptr<trace::Progress> progress_;
  std::mutex mutex_;
  trace::Trace aligned_;  // Empty until the first scan, because aligning reads every part.
  std::vector<std::shared_ptr<const trace::Part>> kept_open_;
  std::vector<trace::Losses> losses_;
};

}  // namespace tracewick::writers::arrow
