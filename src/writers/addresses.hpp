#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <unordered_set>
#include <vector>

#include "writers/cut.hpp"

namespace tracewick::writers {

/// Hands out ids that are unique and that viewers can hold: the preferred one where possible.
class IdPool {
 public:
  std::int64_t take(std::int64_t preferred);
  std::int64_t take_spare();
  [[nodiscard]] bool is_taken(std::int64_t id) const { return taken_.contains(id); }

 private:
  std::unordered_set<std::int64_t> taken_;
  std::int64_t next_spare_ = 10'000'001;  // Above any id that Linux gives out.
};

struct Address {
  std::int64_t pid = 0;
  std::int64_t tid = 0;
};

/// Where a process's events appear in a timeline. As in Kineto, each GPU has a pid of its own.
struct Addresses {
  std::int64_t pid = 0;
  std::vector<Address> tracks;          ///< In the order of the process's tracks.
  std::map<std::int64_t, IdPool> tids;  ///< By pid. Extra lanes take their tids from here.
};

/// One for each excerpt. Equal pids from different files or hosts are told apart.
std::vector<Addresses> assign_addresses(std::span<const Excerpt> excerpts);

}  // namespace tracewick::writers
