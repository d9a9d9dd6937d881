#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "format/records.hpp"
#include "recorder/api.h"
#include "trace/spellings.hpp"

struct tw_name {
  /// The high 32 bits are the epoch of the recording that last defined this name. The low 32 bits
  /// are the name's id in that recording.
  std::atomic<std::uint64_t> stamp = 0;
  tracewick::format::Category category = tracewick::format::Category::kText;
  bool truncated = false;
  std::atomic<bool> is_cheap = false;      ///< See `format::CheapCall`.
  std::atomic<std::uint16_t> meaning = 0;  ///< See `meaning_of`.
  std::uint32_t line = 0;
  /// The id of its latest definition, which the stamp no longer holds once it is muted.
  std::atomic<tracewick::format::NameId> id = 0;
  std::atomic<std::uint32_t> muted_in = 0;  ///< The epoch in which a budget last muted it.
  std::string_view text;
  std::string_view file;
};

namespace tracewick::recorder {

/// In a stamp, in place of an id.
inline constexpr format::NameId kMuted = ~format::NameId{0};

constexpr std::uint64_t make_stamp(std::uint32_t epoch, format::NameId id) {
  return (std::uint64_t{epoch} << 32U) | id;
}

trace::Meaning work_out_meaning(tw_name& name);

/// The meaning is computed on first use and cached, since few names need it.
inline trace::Meaning meaning_of(tw_name& name) {
  const unsigned known = name.meaning.load(std::memory_order_relaxed);
  if (known == 0) return work_out_meaning(name);
  return {static_cast<trace::Role>(known >> 8U), static_cast<trace::Origin>((known & 0xffU) - 1)};
}

/// The names of one file, by id. It takes no other lock.
class DefinedNames {
 public:
  void add(tw_name& name) {
    const std::scoped_lock lock(mutex_);
    names_.push_back(&name);
  }
  /// Null for an id that has no name.
  tw_name* operator[](format::NameId id) const {
    const std::scoped_lock lock(mutex_);
    return id < names_.size() ? names_[id] : nullptr;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<tw_name*> names_{nullptr};
};

/// Every name that the process has used. The caller locks.
class NameTable {
 public:
  /// Gives `overflow()` once the table has reached its limit.
  tw_name& intern(format::Category category, std::string_view text, std::string_view file,
                  std::uint32_t line);
  /// Stands for all names that did not fit.
  tw_name& overflow() { return overflow_; }

 private:
  bool has_room();

  std::unordered_map<std::string, tw_name> names_;  // A name's text and file lie in its key.
  std::size_t bytes_ = 0;
  std::size_t bytes_allowed_ = 0;
  tw_name overflow_{.text = "(unnamed)"};
};

/// `--include` and `--exclude`.
struct NameFilter {
  std::vector<std::string> include;
  std::vector<std::string> exclude;

  [[nodiscard]] bool mutes(const tw_name& name) const;
};

}  // namespace tracewick::recorder
