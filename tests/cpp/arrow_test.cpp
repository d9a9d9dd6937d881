#include <gtest/gtest.h>

#include <atomic>
#include <cerrno>
#include <stdexcept>

#include "writers/arrow/stream.hpp"

namespace tracewick::writers::arrow {
namespace {

struct NumberRow {
  std::int64_t number = 0;
  TRACEWICK_FIELDS(number)
};

/// The numbers from 0, and then a failure.
Table counting(std::int64_t count, std::atomic<std::int64_t>& made) {
  const Fields fields = trace::columns_of<NumberRow>();
  return {"numbers", fields, [fields, count, &made](const BatchSink& sink) {
            BatchWriter rows(fields, sink);
            while (made < count) rows.add(NumberRow{made++});
            rows.flush();
            throw std::runtime_error("the disk is gone");
          }};
}

TEST(Arrow, AnAbandonedStreamStopsAndItsColumnsLiveOn) {
  std::atomic<std::int64_t> made = 0;
  ArrowArrayStream stream = export_stream(counting(1'000'000'000, made));
  ArrowArray batch;
  ASSERT_EQ(stream.get_next(&stream, &batch), 0);
  ArrowArray column = std::exchange(*batch.children[0], {});
  release_if_held(batch);
  release_if_held(stream);
  EXPECT_LE(made, 3 * BatchWriter::kRows);
  EXPECT_EQ(static_cast<const std::int64_t*>(column.buffers[1])[column.length - 1],
            column.length - 1);
  release_if_held(column);
}

TEST(Arrow, AFailureComesAfterTheRowsBeforeIt) {
  std::atomic<std::int64_t> made = 0;
  ArrowArrayStream stream = export_stream(counting(5, made));
  ArrowArray batch;
  ASSERT_EQ(stream.get_next(&stream, &batch), 0);
  EXPECT_EQ(batch.length, 5);
  release_if_held(batch);
  EXPECT_EQ(stream.get_next(&stream, &batch), EIO);
  EXPECT_STREQ(stream.get_last_error(&stream), "the disk is gone");
  release_if_held(stream);
}

}  // namespace
}  // namespace tracewick::writers::arrow
