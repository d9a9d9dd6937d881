#pragma once

// A whole job of watchdogs on one simulated clock and store.

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "guard/watchdog.hpp"

namespace tracewick::guard {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

inline constexpr Nanos kTick = 50ms;

struct Shared {
  Time now = Time(1000h);
  std::map<std::string, std::string> values;
  std::size_t requests = 0;
  std::size_t keys_read = 0;
  bool is_lost = false;
  bool is_stuck = false;
};

class MemoryStore final : public Store {
 public:
  explicit MemoryStore(Shared& shared) : shared_(shared) {}

  std::int64_t add(const std::string& key, std::int64_t amount) override {
    std::string& value = values().try_emplace(key, "0").first->second;
    value = std::to_string(std::stoll(value) + amount);
    return std::stoll(value);
  }
  void set(const std::string& key, const std::string& value) override { values()[key] = value; }
  void set_if_missing(const std::string& key, const std::string& value) override {
    values().try_emplace(key, value);
  }
  bool has_all(std::span<const std::string> keys) override {
    const auto& all = values();
    return std::ranges::all_of(keys, [&](const std::string& key) { return all.contains(key); });
  }
  std::vector<std::string> get(std::span<const std::string> keys) override {
    const auto& all = values();
    shared_.keys_read += keys.size();
    std::vector<std::string> found(keys.size());
    std::ranges::transform(keys, found.begin(),
                           [&](const std::string& key) { return all.at(key); });
    return found;
  }

 private:
  std::map<std::string, std::string>& values() {
    if (shared_.is_lost) throw std::runtime_error("lost");
    ++shared_.requests;
    return shared_.values;
  }

  Shared& shared_;
};

struct Rank final : Host {
  explicit Rank(Shared& job) : shared(job) {}

  Time now() override { return shared.now; }
  void say(const std::string& line) override { log += line + "\n"; }
  std::uint32_t begin_span(const std::string& name) override {
    spans += name + "\n";
    return ++open_spans;
  }
  void end_span(std::uint32_t /*span*/) override { --open_spans; }
  std::optional<Nanos> activity(const Queue& /*queue*/) override { return cpu_time; }

  std::uint64_t issue(const std::string& group = "all") {
    return queues.at(group)->issue("all_reduce", false, queues.at(group)->timeout());
  }
  void finish(std::uint64_t number, const std::string& group = "all") {
    queues.at(group)->finish(number);
  }

  Shared& shared;
  Watchdog watchdog{*this};
  std::shared_ptr<Board> board;
  std::map<std::string, std::shared_ptr<Queue>> queues;
  std::optional<Nanos> cpu_time = Nanos();
  std::string log;
  std::string spans;
  std::string error;
  std::uint32_t open_spans = 0;
  bool is_running = true;
};

class Job {
 public:
  /// Ranks from `guarded` on have no guard.
  Job(int size, Millis timeout, Nanos cap = 1h, bool is_gloo = true, int guarded = 1 << 30)
      : timeout_(timeout), limits_(cap, 20), is_gloo_(is_gloo) {
    for (int rank = 0; rank < std::min(size, guarded); ++rank) {
      Rank& added = *ranks_.emplace_back(std::make_unique<Rank>(shared));
      added.board = added.watchdog.connect(std::make_unique<MemoryStore>(shared), rank);
    }
    std::vector<int> all(size);
    std::iota(all.begin(), all.end(), 0);
    add_group("all", all);
    run(1s);
  }

  void add_group(const std::string& key, const std::vector<int>& members) {
    for (const int member : members) {
      if (std::cmp_greater_equal(member, ranks_.size())) continue;
      Rank& rank = (*this)[member];
      const auto fail = [&rank](const std::string& reason) { rank.error = reason; };
      rank.queues[key] = std::make_shared<Queue>(!is_gloo_, [this] { return timeout_; }, fail);
      rank.watchdog.join({key, key, members, is_gloo_, rank.queues[key]}, limits_);
    }
  }

  Rank& operator[](int rank) { return *ranks_[rank]; }

  void run(Nanos length) {
    for (const Time end = shared.now + length; shared.now < end;) step();
  }

  /// How long until this rank has an error.
  double seconds_to_failure(int rank, Nanos most = 1h) {
    const Time start = shared.now;
    while ((*this)[rank].error.empty() && shared.now - start < most) step();
    return Seconds(shared.now - start).count();
  }

  Shared shared;
  /// With this, a thread misses a fifth of its turns.
  std::mt19937* jitter = nullptr;

 private:
  void step() {
    shared.now += kTick;
    const auto has_turn = [&] { return jitter == nullptr || (*jitter)() % 5 != 0; };
    for (const auto& rank : ranks_) {
      if (rank->is_running && has_turn()) rank->watchdog.tick();
      if (rank->is_running && !shared.is_stuck && has_turn()) rank->watchdog.exchange(*rank->board);
    }
  }

  Millis timeout_;
  Limits limits_;
  bool is_gloo_;
  std::vector<std::unique_ptr<Rank>> ranks_;
};

}  // namespace tracewick::guard
