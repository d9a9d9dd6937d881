#pragma once

// What the ranks tell each other through the job's store. src/guard/README.md lists the keys.

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "guard/limits.hpp"

namespace tracewick::guard {

/// A c10d store. Each call may block for long, and throws if the store is lost.
class Store {
 public:
  virtual ~Store() = default;
  virtual std::int64_t add(const std::string& key, std::int64_t amount) = 0;
  virtual void set(const std::string& key, const std::string& value) = 0;
  virtual void set_if_missing(const std::string& key, const std::string& value) = 0;
  virtual bool has_all(std::span<const std::string> keys) = 0;
  /// The keys must exist.
  virtual std::vector<std::string> get(std::span<const std::string> keys) = 0;
};

/// A rank that waits for a compilation relays that to its other groups, one hop further. The limit
/// keeps ranks that wait for each other from pausing each other for ever.
inline constexpr std::size_t kHops = 3;

struct Progress {
  std::array<Millis, kHops> compiled{};  ///< By hop; 0 is a member's own compilation.
  std::string source;                    ///< Such as "rank 1 is compiling f".
};

struct Status {
  std::string doing;                            ///< Empty unless it compiles, waits or gave up.
  std::map<std::string, std::uint64_t> issued;  ///< Collectives by group. Only with `doing`.
  bool operator==(const Status&) const = default;
};

/// The members' statuses, by group rank. A rank that has published nothing has none.
using Roll = std::vector<std::optional<Status>>;

/// One rank's connection to the store. Any thread may call `close`. The other calls may block, and
/// must all come from one thread.
class Board {
 public:
  Board(std::unique_ptr<Store> store, int rank) : store_(std::move(store)), rank_(rank) {}

  /// These do nothing, or return nothing, once the store is lost or closed.
  void publish(const Status& status);
  void publish(const std::string& group, const Progress& more);
  std::optional<Progress> read(const std::string& group);
  /// In a large group only the first few callers get an answer, as each reads every rank's key.
  std::optional<Roll> call_roll(const std::string& group, std::uint64_t collective,
                                std::span<const int> ranks);

  /// Releases the store, which may be the job's server, unless a call to it is stuck.
  void close();
  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] bool is_lost() const { return lost_; }
  [[nodiscard]] int rank() const { return rank_; }

 private:
  template <typename Action>
  void attempt(const Action& action);
  void fetch(std::span<const std::string> keys, std::span<std::optional<Status>> statuses);

  std::timed_mutex mutex_;
  std::unique_ptr<Store> store_;
  int rank_;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> lost_ = false;
  std::set<std::string> prepared_;
};

}  // namespace tracewick::guard
