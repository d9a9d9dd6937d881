#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "readers/torch_trace/guards.hpp"
#include "readers/torch_trace/inputs.hpp"
#include "readers/torch_trace/log.hpp"
#include "readers/torch_trace/reasons.hpp"
#include "readers/torch_trace/stages.hpp"
#include "trace/part.hpp"

namespace tracewick::readers::torch_trace {

/// Gathers the records of one process into its compilations.
class ProcessLog {
 public:
  ProcessLog(std::int64_t pid, Log& log, trace::Losses& losses)
      : pid_(pid), log_(log), losses_(losses) {}

  void add(const Record& record);
  trace::Process finish();

  std::optional<std::int64_t> rank;

 private:
  /// What is known of a compilation beside its result.
  struct Notes {
    Inputs inputs;
    std::optional<Guards> guards;
    std::vector<FailedGuard> failed_guards;
    trace::Interval written;  ///< From its first record to its last, on the scale of `elapsed_`.
    bool started = false;
    bool reported = false;  ///< Its metrics have been read.
    bool timed = false;
    bool has_backend = false;
    bool inductor_missed = false;
    trace::Nanos saved_by_inductor = 0;
  };

  void advance_clock(trace::Nanos time_of_day);
  void set_clock(trace::Nanos time) { clock_offset_ = time - elapsed_; }
  [[nodiscard]] trace::Nanos now() const { return clock_offset_ + elapsed_; }

  std::size_t create(const std::string& id);
  std::size_t find(const std::string& id);
  std::size_t open(const std::string& id);
  std::size_t owner_of_event(const std::string& id, std::string_view name);

  void add_file(const json::Value& entry);
  void add_input(std::size_t at, std::string_view kind, const json::Value& description);
  void add_standalone_graph(const json::Value& stack);
  void name_after(const json::Value& frame, trace::Compilation& compilation) const;
  void add_start(const std::string& id, const json::Value& start);
  void add_event(const std::string& context);
  void add_artifact(const std::string& id, const std::string& name);
  void choose_recompile_reason(std::size_t at);
  void add_cache_result(std::size_t at, std::string_view name, const json::Value& details);
  void add_metrics(std::size_t at, const json::Value& metrics, bool is_backward);
  void add_untimed(std::size_t at, const json::Value& metrics, bool is_backward);
  void locate_break(const trace::Compilation& resumed);

  std::int64_t pid_;
  Log& log_;
  trace::Losses& losses_;
  std::optional<trace::Nanos> time_of_day_;
  trace::Nanos elapsed_ = 0;  ///< From the first record to the latest, by their prefixes.
  trace::Nanos clock_offset_ = 0;
  std::map<std::int64_t, std::string> files_;
  std::vector<trace::Compilation> compilations_;
  std::vector<Notes> notes_;
  std::map<std::string, std::size_t> latest_;  ///< By id. `torch._dynamo.reset` starts ids anew.
  std::map<std::string, std::size_t> unlocated_breaks_;  ///< By file and function.
  Stages stages_;
  bool has_events_ = false;
};

}  // namespace tracewick::readers::torch_trace
