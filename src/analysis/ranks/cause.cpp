#include "analysis/ranks/cause.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <tuple>
#include <vector>

namespace tracewick::analysis::ranks {
namespace {

using trace::Category;
using trace::Name;
using trace::Nanos;

using trace::file_name;

bool is_users(const Name& name) { return meaning_of(name).is_users(); }

/// One name's time on the straggler and on its peer.
struct BothTimes {
  const Name* name = nullptr;
  std::uint32_t depth = 0;
  Nanos own = 0;
  Nanos peers = 0;
  Nanos own_in_callees = 0;

  [[nodiscard]] Nanos excess() const { return own - peers; }
};
using Differences = std::vector<BothTimes>;

/// The largest excess first.
Differences compare(std::span<const Profile> own, std::span<const Profile> peers,
                    std::vector<NameTime> Profile::* side) {
  std::map<std::tuple<Category, std::string_view, std::string_view, std::uint32_t>, BothTimes> all;
  for (const bool is_own : {false, true}) {
    for (const Profile& profile : is_own ? own : peers) {
      for (const auto& [name, time, depth, in_callees] : profile.*side) {
        BothTimes& entry = all[{name.category, name.text, file_name(name.file), name.line}];
        entry.name = &name;
        entry.depth = depth;
        (is_own ? entry.own : entry.peers) += time;
        if (is_own) entry.own_in_callees += in_callees;
      }
    }
  }
  Differences differences;
  for (const auto& [key, entry] : all) {
    if (entry.excess() > 0) differences.push_back(entry);
  }
  std::ranges::stable_sort(differences, std::greater{}, &BothTimes::excess);
  return differences;
}

/// Returns the names that each hold over half of `excess`, and so form one stack. Outermost first.
Differences dominant_stack(Differences all, Nanos excess) {
  std::erase_if(all, [excess](const BothTimes& one) { return one.excess() <= excess / 2; });
  std::ranges::stable_sort(all, {}, &BothTimes::depth);
  return all;
}

/// If half of the excess is noise, only the loop's function holds over half of it. A user's
/// function that the peer never ran is then a better cause.
void add_exclusive_function(Differences& stack, const Differences& all, Nanos excess) {
  constexpr Nanos kLeastExcessOneIn = 4;
  if (!stack.empty() && (stack.back().peers == 0 || !is_users(*stack.back().name))) return;
  const auto found = std::ranges::find_if(all, [&](const BothTimes& one) {
    return one.peers == 0 && is_users(*one.name) && one.excess() > excess / kLeastExcessOneIn &&
           (stack.empty() || one.depth > stack.back().depth);
  });
  if (found != all.end()) stack.push_back(*found);
}

/// Blames the outermost user function that the peer never ran, or else the user's innermost.
Cause code_in(const Differences& stack, Nanos excess) {
  const auto is_own = [](const BothTimes& one) { return is_users(*one.name); };
  auto chosen = std::ranges::find_if(
      stack, [&](const BothTimes& one) { return is_own(one) && one.peers == 0; });
  if (chosen == stack.end()) {
    const auto outwards = std::views::reverse(stack);
    const auto innermost = std::ranges::find_if(outwards, is_own);
    chosen = (innermost != outwards.end() ? innermost.base() : stack.end()) - 1;
  }
  const Name& name = *chosen->name;
  Cause cause{name.category == Category::kFunction ? "function" : "operator", located(name), name,
              stack.back().peers == 0,
              std::min(1.0, static_cast<double>(chosen->excess()) /
                                static_cast<double>(std::max<Nanos>(1, excess)))};
  // Where other code took less time, two calls side by side can each hold over half.
  const bool holds_innermost = 2 * chosen->own_in_callees >= stack.back().excess();
  if (!holds_innermost) cause.is_exclusive = chosen->peers == 0;
  if (chosen != stack.end() - 1 && holds_innermost)
    cause.text += ", mostly in " + located(*stack.back().name);
  return cause;
}

std::optional<Cause> compiling(const Profile& straggler, const Profile& peer, Nanos excess) {
  Nanos extra = 0;
  for (const Compiling& one : straggler.compilations) extra += one.time;
  for (const Compiling& one : peer.compilations) extra -= one.time;
  if (extra <= excess / 2) return std::nullopt;
  const Compiling& longest =
      *std::ranges::max_element(straggler.compilations, {}, &Compiling::time);
  std::string text =
      fmt::format("a {}compilation of {}", longest.recompile_reason ? "re" : "",
                  longest.function.text.empty() ? "a graph" : located(longest.function));
  return Cause{"compile", std::move(text), longest.function, true};
}

std::optional<Cause> slower_kernels(const Profile& straggler, const Profile& peer, Nanos excess) {
  const Nanos extra = straggler.device_busy - peer.device_busy;
  const Differences all = compare({&straggler, 1}, {&peer, 1}, &Profile::device);
  if (extra <= excess / 2 || all.empty()) return std::nullopt;
  const BothTimes& first = all.front();
  const auto ratio = [](Nanos own, Nanos peers) {
    return peers == 0 ? std::string("which its peer did not run")
                      : fmt::format("which took {:.2f} times as long as on its peer",
                                    static_cast<double>(own) / static_cast<double>(peers));
  };
  if (first.excess() <= extra / 2) {
    return Cause{"kernel",
                 "kernels of many kinds, " + ratio(straggler.device_busy, peer.device_busy)};
  }
  const std::string_view shown = short_kernel_name(first.name->text);
  return Cause{"kernel", fmt::format("the kernel {}, {}", shown, ratio(first.own, first.peers)),
               *first.name, first.peers == 0};
}

}  // namespace

Cause find_cause(const Profile& straggler, const Profile& peer, Nanos excess) {
  constexpr Nanos kNegligibleOneIn = 100;
  constexpr Nanos kLeastInCallsOneIn = 4;
  if (auto cause = compiling(straggler, peer, excess)) return *cause;
  if (auto cause = slower_kernels(straggler, peer, excess)) return *cause;
  const Differences all = compare({&straggler, 1}, {&peer, 1}, &Profile::host);
  Nanos collecting = 0;
  Nanos collecting_on_peer = 0;
  for (const BothTimes& one : all) {
    if (one.name->category != Category::kGarbageCollection) continue;
    collecting += one.excess();
    collecting_on_peer += one.peers;
  }
  if (collecting > excess / 2) {
    return {"gc", "garbage collection", {}, collecting_on_peer < collecting / kNegligibleOneIn};
  }
  Differences stack = dominant_stack(all, excess);
  add_exclusive_function(stack, all, excess);
  Nanos in_calls = 0;  // At most, since calls nest.
  for (const BothTimes& one : all) in_calls += one.excess();
  if (all.empty() || all.front().excess() < excess / kNegligibleOneIn ||
      in_calls < excess / kLeastInCallsOneIn) {
    return {.text = "its extra time lies outside all recorded calls"};
  }
  if (stack.empty()) {
    return {.text = fmt::format("its extra time is spread widely, with at most {}% in {}",
                                all.front().excess() / std::max<Nanos>(1, excess / 100),
                                located(*all.front().name))};
  }

  const auto loading = std::ranges::find_if(
      stack, [](const BothTimes& one) { return is_loading(meaning_of(*one.name).role); });
  if (loading == stack.end()) return code_in(stack, excess);
  stack.erase(stack.begin(), loading);
  if (std::ranges::none_of(stack, [](const BothTimes& one) { return is_users(*one.name); })) {
    return {"data", "a wait for its DataLoader"};
  }
  Cause cause = code_in(stack, excess);
  cause.kind = "data";
  cause.text += ", loading data";
  return cause;
}

void blame_workers(Cause& cause, std::span<const Profile> own, std::span<const Profile> peers) {
  Differences all = compare(own, peers, &Profile::host);
  // The rest of a worker's life is waiting for its next task, which tells nothing.
  const auto busiest = std::ranges::find_if(all, [](const BothTimes& one) {
    return is_users(*one.name) || meaning_of(*one.name).role == trace::Role::kFetch;
  });
  if (busiest == all.end()) return;
  const Nanos excess = busiest->excess();
  const Cause inner = code_in(dominant_stack(std::move(all), excess), excess);
  cause.text += ", whose workers were in " + inner.text;
  cause.code = inner.code;
  cause.is_exclusive = inner.is_exclusive;
}

}  // namespace tracewick::analysis::ranks
