#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "sources/rocm/abi.hpp"

namespace tracewick::rocm {

/// The dispatches that were enqueued and have no record yet. One that hangs never gets a record.
class InFlight {
  using Key = std::pair<uint64_t, uint64_t>;

 public:
  void add(const sdk::DispatchRecord& record) {
    const std::scoped_lock lock(mutex_);
    if (size_ == kMostDispatches) return;
    by_stream_[key_of(record)].push_back(record);
    ++size_;
  }

  /// The last dispatch of each stream among some records.
  class Ended {
   public:
    void add(const sdk::DispatchRecord& record) {
      uint64_t& last = last_[key_of(record)];
      last = std::max(last, record.dispatch.id);
    }

   private:
    friend InFlight;
    std::map<Key, uint64_t> last_;
  };

  /// Also removes earlier dispatches, whose records may have been dropped. It locks once for a
  /// whole buffer, since the job's threads take the same lock for each launch.
  void remove(const Ended& ended) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, last] : ended.last_) {
      auto& queue = by_stream_[key];
      for (; !queue.empty() && queue.front().dispatch.id <= last; --size_) queue.pop_front();
    }
  }

  size_t size() {
    const std::scoped_lock lock(mutex_);
    return size_;
  }

  std::vector<sdk::DispatchRecord> list() {
    const std::scoped_lock lock(mutex_);
    std::vector<sdk::DispatchRecord> all;
    for (const auto& [key, queue] : by_stream_) all.insert(all.end(), queue.begin(), queue.end());
    return all;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    by_stream_.clear();
    size_ = 0;
  }

 private:
  static constexpr size_t kMostDispatches = size_t{1} << 16U;

  static Key key_of(const sdk::DispatchRecord& record) {
    return {record.dispatch.queue, record.work.external};
  }

  std::mutex mutex_;
  std::map<Key, std::deque<sdk::DispatchRecord>> by_stream_;
  size_t size_ = 0;
};

}  // namespace tracewick::rocm
