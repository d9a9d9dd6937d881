#pragma once

#include <string>
#include <vector>

#include "analysis/host_sweep.hpp"
#include "analysis/table.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis {

Table losses_table(const trace::Losses& losses);

/// What the trace holds and lacks: its processes, where they stopped, and the losses.
class Overview {
 public:
  void add(const trace::Part& part, const trace::Process& process, const HostSweep& host);
  void add_losses(const trace::Losses& losses) { losses_.merge(losses); }
  void merge(Overview&& other);

  /// `processes`, `open_calls` and `losses`.
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 5;

  /// A moment in the life of a process.
  struct Sighting {
    std::string clock;
    std::int64_t pid = 0;
    trace::Nanos time = 0;

    friend auto operator<=>(const Sighting&, const Sighting&) = default;
  };

  /// Of a process on another host, only its parent's word tells that it died.
  void settle_states(Table& processes) const;

  Table processes_{"processes",
                   {"pid", "rank", "state", "name", "host", "start_ns", "duration_ns",
                    "step_source", "tracing_cost_ns"}};
  Table open_calls_{"open_calls",
                    {"pid", "rank", "host", "tid", "category", "name", "file", "line", "start_ns",
                     "duration_ns"}};
  trace::Losses losses_;
  std::vector<Sighting> starts_;  ///< One for each row of `processes_`.
  std::vector<Sighting> failures_;
};

}  // namespace tracewick::analysis
