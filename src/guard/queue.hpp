#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "guard/limits.hpp"

namespace tracewick::guard {

struct Collective {
  std::uint64_t number = 0;  ///< From 1, within its group.
  const char* name = "";
  /// Whether some ranks can finish it while others still wait, as in a gather.
  bool is_rooted = false;
  Millis timeout{};
};

/// The collectives in flight on one back end of one group. A collective's call touches nothing
/// else.
class Queue {
 public:
  /// Fails the work that is in flight. The queue is locked meanwhile, so none of it can finish.
  using Expire = std::function<void(const std::string& reason)>;

  /// The job can change its time-out at any moment, without notice.
  using ReadTimeout = std::function<Millis()>;

  struct View {
    std::optional<Collective> oldest;
    Nanos extension{};  ///< Of the oldest.
    std::uint64_t issued = 0;
    std::uint64_t finished = 0;
    bool is_closed = false;
    /// The oldest may be waiting for the job's own callbacks, which Gloo does not time.
    bool is_behind_callbacks = false;
  };

  /// `in_order`: a collective cannot finish before an earlier one.
  Queue(bool in_order, ReadTimeout read_timeout, Expire expire)
      : in_order_(in_order), read_timeout_(std::move(read_timeout)), expire_(std::move(expire)) {}

  Millis timeout() {
    const std::scoped_lock lock(mutex_);
    return expire_ ? read_timeout_() : Millis::max();
  }

  std::uint64_t issue(const char* name, bool is_rooted, Millis timeout) {
    const std::scoped_lock lock(mutex_);
    pending_.push_back({issued_ + 1, name, is_rooted, timeout});
    return ++issued_;
  }

  void finish(std::uint64_t number) {
    const std::scoped_lock lock(mutex_);
    const auto found = find(number);
    if (found == pending_.end()) return;
    pending_.erase(in_order_ ? pending_.begin() : found, found + 1);
    ++finished_;
  }

  /// Gloo's threads run the callbacks of the work that they have finished.
  void add_worker() { ++workers_; }
  void enter_callbacks() { ++in_callbacks_; }
  void leave_callbacks() { --in_callbacks_; }

  /// Extends the time-out of the next collective, and of later ones until that one has finished.
  void extend(Nanos extension, Nanos cap) {
    const std::scoped_lock lock(mutex_);
    if (extensions_.empty() || extensions_.back().first != issued_ + 1)
      extensions_.push_back({issued_ + 1});
    extensions_.back().length = std::min(cap, extensions_.back().length + extension);
  }

  View view() {
    const std::scoped_lock lock(mutex_);
    std::erase_if(extensions_, [&](const Extension& added) {
      return added.first <= issued_ && find(added.first) == pending_.end();
    });
    View seen{.issued = issued_, .finished = finished_, .is_closed = !expire_};
    if (pending_.empty()) return seen;
    seen.oldest = pending_.front();
    // Any free worker would have begun the collective, but a barrier waits for all earlier work.
    const bool is_barrier = std::string_view(seen.oldest->name) == "barrier";
    const int busy = in_callbacks_;
    seen.is_behind_callbacks = busy > 0 && (is_barrier || busy >= workers_);
    for (const Extension& added : extensions_) {
      if (added.first <= seen.oldest->number) seen.extension += added.length;
    }
    return seen;
  }

  /// Does nothing if anything has finished since `seen`. Otherwise calls `announce` first.
  bool expire(const View& seen, const std::string& reason, const std::function<void()>& announce) {
    const std::scoped_lock lock(mutex_);
    if (!expire_ || pending_.empty() || finished_ != seen.finished) return false;
    announce();
    expire_(reason);
    pending_.clear();
    return true;
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    expire_ = nullptr;
    pending_.clear();
  }

 private:
  struct Extension {
    std::uint64_t first = 0;  ///< The number of the first collective that it applies to.
    Nanos length{};
  };

  std::deque<Collective>::iterator find(std::uint64_t number) {
    return std::ranges::find(pending_, number, &Collective::number);
  }

  bool in_order_;
  std::mutex mutex_;
  ReadTimeout read_timeout_;
  Expire expire_;  ///< Null once closed.
  std::deque<Collective> pending_;
  std::vector<Extension> extensions_;
  std::uint64_t issued_ = 0;
  std::uint64_t finished_ = 0;
  std::atomic<int> workers_ = 0;  ///< Those that have finished a collective so far.
  std::atomic<int> in_callbacks_ = 0;
};

}  // namespace tracewick::guard
