#include "guard/wording.hpp"

#include <algorithm>
#include <vector>

namespace tracewick::guard {
namespace {

constexpr std::size_t kMostRuns = 32;
constexpr std::size_t kMostActivities = 8;

/// Such as "ranks 1, 4-7".
std::string listed(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0, runs = 0; first < ranks.size(); ++runs) {
    if (runs == kMostRuns) return text + " and " + std::to_string(ranks.size() - first) + " more";
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += (runs == 0 ? "" : ", ") + std::to_string(ranks[first]);
    if (last > first) text += "-" + std::to_string(ranks[last]);
    first = last + 1;
  }
  return text;
}

std::string activity(const Status& status, bool hears_compiling) {
  if (status.doing.empty()) return "neither compiling nor waiting in a collective";
  if (status.doing.starts_with("compiling") && !hears_compiling) {
    return status.doing + " when last heard from; it may be dead or stopped";
  }
  return status.doing;
}

std::string by_activity(const std::map<std::string, std::vector<int>>& missing) {
  // The rarest activity is the likeliest cause, so it comes first and is never cut off.
  std::vector<std::pair<std::string, std::vector<int>>> rarest(missing.begin(), missing.end());
  std::ranges::stable_sort(rarest, {}, [](const auto& entry) { return entry.second.size(); });
  std::string text;
  std::vector<int> others;
  for (std::size_t at = 0; at < rarest.size(); ++at) {
    const auto& [doing, ranks] = rarest[at];
    if (at < kMostActivities) {
      text += (at == 0 ? "" : "; ") + listed(ranks) + " (" + doing + ")";
    } else {
      others.insert(others.end(), ranks.begin(), ranks.end());
    }
  }
  return others.empty() ? text : text + "; " + listed(others);
}

}  // namespace

std::string seconds(Nanos duration) {
  if (duration < Millis(100))
    return std::to_string(std::chrono::ceil<Millis>(duration).count()) + " ms";
  const auto tenths = std::chrono::round<std::chrono::duration<long, std::deci>>(duration).count();
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " s";
}

std::string reason_to_wait(const StallClock& clock, const std::string& source) {
  std::string saved = "a cache hit put this rank up to " + seconds(clock.extension()) + " ahead";
  if (source.empty()) return saved;
  return clock.extension() > Nanos::zero() ? source + ", and " + saved : source;
}

std::string timed_out(const StallClock& clock, Time now) {
  std::string text =
      "timed out after " + seconds(clock.waited(now)) + " (time-out " + seconds(clock.timeout());
  if (clock.is_at_cap(now) && (clock.hears_compiling(now) || clock.extension() == clock.cap())) {
    text += ", and the cap of " + seconds(clock.cap()) + " on waiting for compilation";
  } else if (clock.paused() > clock.extension()) {
    text += ", paused for " + seconds(clock.paused()) + " of compilation";
  } else if (clock.extension() > Nanos::zero()) {
    text += ", extended by " + seconds(clock.extension()) + " after a cache hit";
  }
  return text + ").";
}

std::string absentees(const Roll& roll, std::span<const int> ranks, int own_rank,
                      const std::string& group, const Collective& collective,
                      bool hears_compiling) {
  std::map<std::string, std::vector<int>> missing;
  std::vector<int> unknown;
  for (std::size_t at = 0; at < ranks.size(); ++at) {
    const std::optional<Status>& status = roll[at];
    if (ranks[at] == own_rank) continue;
    if (!status) {
      unknown.push_back(ranks[at]);
    } else if (const auto issued = status->issued.find(group);
               issued == status->issued.end() || issued->second < collective.number) {
      missing[activity(*status, hears_compiling)].push_back(ranks[at]);
    }
  }
  if (missing.empty() && unknown.empty()) {
    return "Every rank has issued it, so suspect mismatched collectives, a stopped process or the "
           "network.";
  }
  std::string text;
  if (!missing.empty()) {
    // A rank that finished the collective quickly has published nothing.
    const bool may_be_done = collective.is_rooted && ranks.size() > 2;
    text = (may_be_done ? "Never arrived, or done already: " : "Never arrived: ") +
           by_activity(missing) + ".";
  }
  if (!unknown.empty()) {
    text += (text.empty() ? "" : " ") + ("Nothing is known of " + listed(unknown)) +
            ", where the guard is not on.";
  }
  return text;
}

}  // namespace tracewick::guard
