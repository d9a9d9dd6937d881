#include "readers/memory/profiled.hpp"

#include <algorithm>
#include <map>

#include "readers/memory/replay.hpp"

namespace tracewick::readers::memory {
namespace {

using trace::Category;
using trace::Context;

/// Finds the allocation site of each change on one thread, from the thread's stack at that time.
class SiteFinder {
 public:
  SiteFinder(const trace::Names& names, std::map<format::HolderKey, std::uint32_t>& keys)
      : names_(names), keys_(keys), facts_(names.size()) {}

  void enter(const trace::Slice& slice) {
    const Category category = names_.category(slice.name);
    const trace::Role role = names_.role(slice.name);
    if (slice.has(trace::flag::kInstant)) return;
    if (role == trace::Role::kOptimizerStep) {
      optimizer_until_ = slice.end;
    } else if (trace::is_loading(role)) {
      loading_until_ = slice.end;
    } else if (category == Category::kFunction || category == Category::kOperator) {
      leave_before(slice.start + 1);
      stack_.push_back({slice.name, 0});
      ends_.push_back(slice.end);
      has_python_ = has_python_ || category == Category::kFunction;
    }
  }

  std::uint32_t key_at(trace::Nanos time) {
    constexpr std::size_t kMostFrames = 512;
    leave_before(time);
    trace::AllocationSite site;
    if (time <= optimizer_until_) site.enter(Context::kOptimizer);
    if (time <= loading_until_) site.enter(Context::kData);
    for (std::size_t at = stack_.size() - std::min(stack_.size(), kMostFrames); at < stack_.size();
         ++at) {
      const trace::NameId id = stack_[at].name;
      if (!facts_[id]) facts_[id] = facts_of(names_[id], names_.meaning(id));
      site.add(at, facts_[id].value_or(trace::FrameFacts{}), names_.role(id));
    }
    // Without Python's calls, nothing sets the model's operators apart from the others.
    if (!has_python_ && !stack_.empty()) site.enter(Context::kFunctional);
    return keys_.try_emplace(Replay::key_of(site, stack_), keys_.size()).first->second;
  }

 private:
  void leave_before(trace::Nanos time) {
    for (; !ends_.empty() && ends_.back() < time; ends_.pop_back()) stack_.pop_back();
  }

  const trace::Names& names_;
  std::map<format::HolderKey, std::uint32_t>& keys_;
  std::vector<std::optional<trace::FrameFacts>> facts_;
  std::vector<trace::SiteFrame> stack_;
  std::vector<trace::Nanos> ends_;
  trace::Nanos optimizer_until_ = trace::kAllTime.start;
  trace::Nanos loading_until_ = trace::kAllTime.start;
  bool has_python_ = false;
};

/// Returns the site of each of `changes`, which must be in time order.
std::vector<const format::HolderKey*> find_sites(const trace::Part& part,
                                                 const trace::Process& process,
                                                 std::span<const ProfiledChange> changes,
                                                 std::map<format::HolderKey, std::uint32_t>& keys) {
  std::map<std::uint32_t, std::vector<std::size_t>> by_track;
  for (std::size_t at = 0; at < changes.size(); ++at) by_track[changes[at].track].push_back(at);
  std::vector<std::uint32_t> numbers(changes.size());
  for (const trace::Track& track : process.tracks) {
    const auto own = by_track.find(track.id);
    if (own == by_track.end()) continue;
    SiteFinder finder(part.names, keys);
    auto next = own->second.begin();
    const auto come_to = [&](trace::Nanos time) {
      for (; next != own->second.end() && changes[*next].time < time; ++next)
        numbers[*next] = finder.key_at(changes[*next].time);
    };
    part.for_each_slice(track, [&](const trace::Slice& slice) {
      come_to(slice.start);
      finder.enter(slice);
    });
    come_to(trace::kAllTime.end);
  }
  std::vector<const format::HolderKey*> by_number(keys.size());
  for (const auto& [key, number] : keys) by_number[number] = &key;
  std::vector<const format::HolderKey*> sites(changes.size());
  std::ranges::transform(numbers, sites.begin(),
                         [&](std::uint32_t number) { return by_number[number]; });
  return sites;
}

}  // namespace

trace::Memory holders_of(const trace::Part& part, const trace::Process& process,
                         std::vector<ProfiledChange> changes) {
  std::ranges::stable_sort(changes, {}, &ProfiledChange::time);
  std::map<format::HolderKey, std::uint32_t> keys;
  const std::vector<const format::HolderKey*> sites = find_sites(part, process, changes, keys);
  Replay replay;
  format::Ledger& ledger = replay.ledger;
  std::map<std::uint32_t, std::int64_t> most_reserved;
  for (std::size_t at = 0; at < changes.size(); ++at) {
    const ProfiledChange& change = changes[at];
    format::Ledger::Book* const book = ledger.book_of(memory_device(part.names[change.counter]));
    if (book == nullptr) continue;
    const std::int64_t bytes =
        std::clamp(change.bytes, -Replay::kLargestBlock, Replay::kLargestBlock);
    const format::Ticks time = Replay::ticks_of(change.time);
    if (const auto step = process.steps.index_at(change.time))
      ledger.set_step(process.steps.list[*step].number);
    if (!most_reserved.contains(book->number)) {
      book->figures->is_relative = change.allocated < 0 ? 1 : 0;
      if (change.allocated >= 0)
        ledger.add_earlier(*book, std::min(change.allocated, Replay::kLargestBlock) - bytes, time);
    }
    most_reserved[book->number] = std::max(most_reserved[book->number], change.reserved);
    format::HolderKey key = *sites[at];
    key.account = book->number;
    const bool is_in_backward = key.phase == static_cast<std::uint8_t>(trace::Phase::kBackward);
    if (bytes > 0) {
      ledger.allocate(*ledger.entry_for(key), change.address, bytes, time);
    } else if (ledger.release(change.address, is_in_backward) == nullptr) {
      format::Ledger::release_earlier(*book, -bytes);
    }
  }
  trace::Memory memory = replay.resolve(part.names);
  for (const auto& [number, bytes] : most_reserved) memory.accounts[number].most_reserved = bytes;
  memory.mend();
  return memory;
}

}  // namespace tracewick::readers::memory
