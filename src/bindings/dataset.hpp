#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "analysis/overview.hpp"
#include "analysis/report.hpp"
#include "writers/arrow/column_types.hpp"
#include "writers/arrow/event_tables.hpp"

namespace tracewick::bindings {

namespace arrow = writers::arrow;

/// `Cell` is a variant of some of the types that an `arrow::Value` can hold.
template <typename Cell>
arrow::SharedBatch batch_of(const arrow::Fields& fields,
                            const std::vector<std::vector<Cell>>& rows) {
  arrow::Batch batch = arrow::empty_batch(fields, rows.size());
  const auto widen = [](const auto& held) { return arrow::Value(held); };
  for (const std::vector<Cell>& row : rows) {
    for (std::size_t at = 0; at < fields.size(); ++at) {
      add_value(batch[at], fields[at], std::visit(widen, row.at(at)));
    }
  }
  return finished(std::move(batch));
}

template <typename Cell>
arrow::Table held_table(const std::string& name, const std::vector<std::string>& columns,
                        const std::vector<std::vector<Cell>>& rows) {
  const arrow::Fields fields = arrow::fields_of(name, columns);
  return {name, fields,
          [batch = batch_of(fields, rows)](const arrow::BatchSink& sink) { sink(batch); }};
}

/// A trace as Arrow tables. Nothing is read until one of them is scanned.
class Dataset {
 public:
  Dataset(const trace::Trace& trace, const std::shared_ptr<trace::Progress>& progress)
      : events_(std::make_shared<arrow::EventTables>(trace, progress)),
        report_(std::make_shared<Report>(trace, progress)) {}

  [[nodiscard]] std::vector<arrow::Table> event_tables() const { return events_->tables(); }

  /// Each is one batch. The first scan of any runs the report, and all are then held.
  [[nodiscard]] std::vector<arrow::Table> report_tables() const {
    std::vector<arrow::Table> tables;
    trace::Progress unseen;
    // The report of no files has every table and column.
    for (const analysis::Table& empty : analysis::report({}, unseen)) {
      tables.push_back({empty.name, arrow::fields_of(empty.name, empty.columns),
                        [report = report_, name = empty.name](const arrow::BatchSink& sink) {
                          report->table(name).scan(sink);
                        }});
    }
    return tables;
  }

  /// Those that have come to light so far. It reads nothing.
  [[nodiscard]] arrow::Table known_losses() const {
    if (report_->has_run()) return report_->table("losses");
    const analysis::Table losses = analysis::losses_table(events_->losses());
    return held_table(losses.name, losses.columns, losses.rows);
  }

 private:
  class Report {
   public:
    Report(trace::Trace trace, std::shared_ptr<trace::Progress> progress)
        : trace_(std::move(trace)), progress_(std::move(progress)) {}

    const arrow::Table& table(const std::string& name) {
      const std::scoped_lock lock(mutex_);
      if (tables_.empty()) {
        std::map<std::string, arrow::Table> made;
        for (const analysis::Table& one : analysis::report(trace_, *progress_)) {
          made[one.name] = held_table(one.name, one.columns, one.rows);
        }
        tables_ = std::move(made);
      }
      return tables_.at(name);
    }
    bool has_run() {
      const std::scoped_lock lock(mutex_);
      return !tables_.empty();
    }

   private:
    trace::Trace trace_;
    std::shared_ptr<trace::Progress> progress_;
    std::mutex mutex_;
    std::map<std::string, arrow::Table> tables_;
  };

  std::shared_ptr<arrow::EventTables> events_;
  std::shared_ptr<Report> report_;
};

}  // namespace tracewick::bindings
