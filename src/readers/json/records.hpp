#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "readers/json/batch.hpp"
#include "readers/json/stream.hpp"
#include "trace/losses.hpp"

namespace tracewick::readers::json {

struct Batching {
  unsigned threads = 1;
  /// A batch, its tokens and its records should fit in a core's own cache.
  std::size_t bytes = std::size_t{256} << 10U;
};

/// Reads the array of objects that comes next in `stream`, on several threads. The result does not
/// depend on their number. `make_records` is called once on each thread. Throws as `Stream` does.
void read_records(Stream& stream, Batching batching, trace::Losses& losses,
                  const std::function<std::unique_ptr<Records>()>& make_records);

/// `parse(Cursor&, Record&)` runs on all threads; `commit(const Record&)` runs in order.
template <typename Record, typename Parse, typename Commit>
void read_records_as(Stream& stream, Batching batching, trace::Losses& losses, Parse parse,
                     Commit commit) {
  class Typed final : public Records {
   public:
    Typed(Parse parse_one, Commit commit_one) : parse_(parse_one), commit_(commit_one) {}
    void parse(Cursor& cursor) override { parse_(cursor, records_.emplace_back()); }
    void drop_last() override { records_.pop_back(); }
    void clear() override { records_.clear(); }
    void commit() override {
      for (const Record& record : records_) commit_(record);
    }

   private:
    Parse parse_;
    Commit commit_;
    std::vector<Record> records_;
  };
  read_records(stream, batching, losses, [&] { return std::make_unique<Typed>(parse, commit); });
}

}  // namespace tracewick::readers::json
