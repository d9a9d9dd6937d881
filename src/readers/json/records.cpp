#include "readers/json/records.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <string>
#include <utility>

#include "readers/json/mend.hpp"
#include "trace/parallel.hpp"
#include "trace/turns.hpp"

namespace tracewick::readers::json {
namespace {

struct Batch {
  std::string buffer;
  std::string_view text;
  std::uint64_t offset = 0;
  bool is_last = false;
};

/// Each thread takes a batch, parses it, waits for its turn and commits it, so one thread reads or
/// inflates while others parse.
///
/// A batch is cut where a record seems to start. The guess was right if the batch before was
/// parsed to its very end; if not, the leftover and this batch are parsed again as one.
class Pipeline {
 public:
  Pipeline(Stream& stream, std::size_t batch_bytes, trace::Losses& losses)
      : stream_(stream), batch_bytes_(batch_bytes), losses_(losses) {
    const std::string_view first = stream.ahead(64);
    usual_start_ = first.substr(0, first.find(':'));
  }

  void work(Records& records) {
    BatchParser parser(records);
    Batch batch;
    for (;;) {
      std::unique_lock reading(reading_, std::defer_lock);
      if (!trace::wait_briefly([&] { return reading.try_lock(); })) reading.lock();
      if (exhausted_ || stopping_) return;
      const std::uint32_t turn = turns_given_++;
      BatchResult result;
      std::exception_ptr failure;
      try {
        fill(batch);
        reading.unlock();
        result = parser.parse(batch.text, batch.offset, batch.is_last);
      } catch (...) {
        failure = std::current_exception();
      }
      if (reading) reading.unlock();
      turns_.wait_for(turn);
      try {
        if (failure) std::rethrow_exception(failure);
        if (!failure_) commit(batch, std::move(result), parser, records);
      } catch (...) {
        if (!failure_) failure_ = std::current_exception();
        stopping_ = true;
      }
      turns_.pass();
    }
  }

  /// Leaves the stream positioned just after the array.
  void finish() {
    if (failure_) std::rethrow_exception(failure_);
    if (!closed_) throw CutOff();
    stream_.put_back(leftover_ + uncut_);
  }

 private:
  void fill(Batch& batch) {
    exhausted_ = true;  // Stays so if reading throws.
    batch.offset = stream_.offset() - uncut_.size();
    batch.buffer.resize(std::max(batch.buffer.size(), uncut_.size() + batch_bytes_));
    const std::size_t kept = uncut_.copy(batch.buffer.data(), uncut_.size());
    const std::size_t fresh = stream_.read(&batch.buffer[kept], batch_bytes_);
    const std::string_view all(batch.buffer.data(), kept + fresh);
    batch.is_last = fresh < batch_bytes_;
    batch.text = batch.is_last ? all : all.substr(0, last_record_start(all, usual_start_));
    uncut_ = all.substr(batch.text.size());
    exhausted_ = batch.is_last;
  }

  void commit(const Batch& batch, BatchResult result, BatchParser& parser, Records& records) {
    std::string_view text = batch.text;
    std::uint64_t offset = batch.offset;
    if (closed_ || !leftover_.empty()) {
      offset -= leftover_.size();
      text = leftover_.append(text);
      // A long record is parsed again only when its text has doubled, which keeps the time linear.
      if (closed_ || (text.size() < retry_size_ && !batch.is_last)) return;
      result = parser.parse(text, offset, batch.is_last);
    }
    if (result.error) throw BadInput(*result.error);
    records.commit();
    losses_.add("mended_events", result.mended);
    losses_.add("damaged_events", result.dropped);
    leftover_ = std::string(text.substr(result.consumed));
    retry_size_ = std::min(2 * leftover_.size(), kMaxValueBytes);
    closed_ = result.array_closed;
    if (closed_) {
      stopping_ = true;
    } else if (leftover_.size() > kMaxValueBytes) {
      throw too_long(offset + result.consumed);
    }
  }

  std::mutex reading_;
  Stream& stream_;
  std::size_t batch_bytes_;
  std::string usual_start_;  ///< The first record, up to the end of its first key.
  std::string uncut_;        ///< Text that was read but lies after the latest batch's cut.
  std::uint32_t turns_given_ = 0;
  bool exhausted_ = false;
  std::atomic<bool> stopping_ = false;

  trace::Turns turns_;
  /// The members below belong to the thread whose turn it is.
  trace::Losses& losses_;
  std::string leftover_;  ///< An unfinished record or, once `closed_`, what follows the array.
  std::size_t retry_size_ = 0;
  bool closed_ = false;
  std::exception_ptr failure_;
};

}  // namespace

void read_records(Stream& stream, Batching batching, trace::Losses& losses,
                  const std::function<std::unique_ptr<Records>()>& make_records) {
  stream.expect('[');
  if (stream.take(']')) return;
  // Reading and committing are serial, so more threads than this would only wait.
  constexpr unsigned kMostParsingThreads = 16;
  const unsigned threads = std::clamp(batching.threads, 1U, kMostParsingThreads);
  Pipeline pipeline(stream, batching.bytes, losses);
  trace::parallel_for(threads, threads, [&](std::size_t) { pipeline.work(*make_records()); });
  pipeline.finish();
}

}  // namespace tracewick::readers::json
