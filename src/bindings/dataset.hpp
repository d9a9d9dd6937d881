#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "analysis/overview.hpp"
#include "analysis/report.hpp"
#include "writers/arrow/event_tables.hpp"

namespace tracewick::bindings {

namespace arrow = writers::arrow;

inline arrow::Table held_table(std::string name, arrow::Fields fields, arrow::SharedBatch batch) {
  return {std::move(name), std::move(fields),
          [batch = std::move(batch)](const arrow::BatchSink& sink) { sink(batch); }};
}

inline arrow::Table held_table(const trace::Table& table) {
  return held_table(table.name, table.columns, arrow::batch_of(table));
}

/// For the tables whose rows Python works out.
inline arrow::Table with_rows(const arrow::Table& table,
                              const std::vector<std::vector<trace::Cell>>& rows) {
  arrow::Batch batch = arrow::empty_batch(table.fields, rows.size());
  for (const std::vector<trace::Cell>& row : rows) {
    for (std::size_t at = 0; at < batch.size(); ++at) batch[at].add_cell(row.at(at));
  }
  return held_table(table.name, table.fields, arrow::finished(std::move(batch)));
}

/// A trace as Arrow tables. Nothing is read until one of them is scanned.
class Dataset {
 public:
  Dataset(const trace::Trace& trace, const std::shared_ptr<trace::Progress>& progress)
      : events_(std::make_shared<arrow::EventTables>(trace, progress)),
        report_(std::make_shared<Report>(trace, progress)) {}

  [[nodiscard]] std::vector<arrow::Table> event_tables() const { return events_->tables(); }

  /// Each table is one batch. The first scan of any table runs the report and caches them all.
  [[nodiscard]] std::vector<arrow::Table> report_tables() const {
    std::vector<arrow::Table> tables;
    trace::Progress unseen;
    // The report of no files has every table and column.
    for (const analysis::Table& empty : analysis::report({}, unseen)) {
      tables.push_back({empty.name, empty.columns,
                        [report = report_, name = empty.name](const arrow::BatchSink& sink) {
                          report->table(name).scan(sink);
                        }});
    }
    return tables;
  }

  /// The losses that have been found so far. It reads no file.
  [[nodiscard]] trace::Table known_losses() const {
    return report_->losses().value_or(analysis::losses_table(events_->losses()));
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
          made[one.name] = held_table(one);
          if (one.name == "losses") losses_ = one;
        }
        tables_ = std::move(made);
      }
      return tables_.at(name);
    }
    /// Empty until the report has run.
    std::optional<trace::Table> losses() {
      const std::scoped_lock lock(mutex_);
      return losses_;
    }

   private:
    trace::Trace trace_;
    std::shared_ptr<trace::Progress> progress_;
    std::mutex mutex_;
    std::map<std::string, arrow::Table> tables_;
    std::optional<trace::Table> losses_;
  };

  std::shared_ptr<arrow::EventTables> events_;
  std::shared_ptr<Report> report_;
};

}  // namespace tracewick::bindings
