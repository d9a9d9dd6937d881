#include "readers/memory/snapshot.hpp"

#include <fmt/format.h>

#include <ranges>
#include <unordered_set>
#include <utility>

#include "readers/flight/file_names.hpp"
#include "readers/flight/opcodes.hpp"
#include "readers/json/limits.hpp"
#include "readers/json/scalars.hpp"
#include "readers/memory/replay.hpp"
#include "readers/pickles.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::memory {
namespace {

using Action = Snapshot::Action;
using Kind = Snapshot::Kind;

/// src/readers/README.md states this limit. Unpickled, it takes some five times as much.
constexpr std::size_t kMostSnapshotBytes = std::size_t{2} << 30U;

class SnapshotPart final : public trace::Part {
 public:
  void scan(const trace::Track& /*track*/, const trace::BatchSink& /*sink*/) const override {}
};

/// Turns each stack of a snapshot into an allocation site.
class Sites {
 public:
  Sites(const Snapshot& snapshot, trace::Names& names)
      : snapshot_(snapshot), names_(names), frames_(snapshot.frames.size()) {
    has_stacks_ =
        std::ranges::any_of(snapshot.stacks, [](const auto& stack) { return !stack.empty(); });
  }

  /// Autograd's threads run no Python, so an action without a stack belongs to the backward pass.
  format::HolderKey key_of(std::uint32_t stack, bool is_in_history) {
    trace::AllocationSite site;
    std::vector<trace::SiteFrame> places;
    for (const std::uint32_t position : std::views::reverse(snapshot_.stacks[stack])) {
      const Frame& frame = frame_at(position);
      if (frame.is_native && !frame.facts.is_operator) {
        site.enter(frame.facts.context);
        continue;
      }
      site.add(places.size(), frame.facts, names_.role(frame.name));
      places.push_back({frame.name, snapshot_.frames[position].line});
    }
    if (is_in_history && has_stacks_ && snapshot_.stacks[stack].empty())
      site.enter(trace::Context::kBackward);
    return Replay::key_of(site, places);
  }

 private:
  struct Frame {
    trace::NameId name = 0;
    trace::FrameFacts facts;
    bool is_native = false;
  };

  const Frame& frame_at(std::uint32_t position) {
    std::optional<Frame>& known = frames_[position];
    if (known) return *known;
    trace::Name name = snapshot_.frames[position];
    name.line = 0;
    std::ranges::replace(name.file, '\\', '/');
    if (trace::spellings::is_python_file(name.file)) {
      const trace::NameId id = names_.intern(name);
      return known.emplace(id, facts_of(names_[id], names_.meaning(id)), false);
    }
    const std::string operation = trace::spellings::operator_of_native_frame(name.text);
    const trace::FrameFacts facts{.context = trace::spellings::context_of_native_frame(name.text),
                                  .is_operator = !operation.empty()};
    return known.emplace(
        facts.is_operator ? names_.intern({trace::Category::kOperator, operation}) : 0, facts,
        true);
  }

  const Snapshot& snapshot_;
  trace::Names& names_;
  std::vector<std::optional<Frame>> frames_;
  bool has_stacks_ = false;
};

class Converter {
 public:
  Converter(const Snapshot& snapshot, trace::Names& names)
      : snapshot_(snapshot), names_(names), sites_(snapshot, names) {}

  void run(trace::Process& process) && {
    const auto first = std::ranges::find_if(
        snapshot_.actions, [](const Action& one) { return one.kind != Kind::kLiving; });
    const std::span history(first, snapshot_.actions.end());
    process.time = {trace::kAllTime.end, trace::kAllTime.start};
    for (const Action& action : history)
      process.time = {std::min(process.time.start, time_of(action)),
                      std::max(process.time.end, time_of(action))};
    if (history.empty()) process.time = {};
    add_what_was_before(std::span(snapshot_.actions.begin(), first), history,
                        Replay::ticks_of(process.time.start));
    for (const Action& action : history) take(action);
    process.history.memory = replay_.resolve(names_);
    for (const auto& [number, device] : devices_) {
      if (device.book == nullptr) continue;
      trace::MemoryAccount& account = process.history.memory.accounts[device.book->number];
      std::tie(account.most_reserved, account.refused, account.unused) =
          std::tie(device.most_reserved, device.refused, device.unused);
    }
    process.history.memory.mend();
  }

 private:
  struct Device {
    format::Ledger::Book* book = nullptr;
    std::int64_t reserved = 0;
    std::int64_t most_reserved = 0;
    std::int64_t refused = 0;
    std::int64_t unused = 0;
    /// A release has no stack, so it takes the phase of the latest allocation.
    bool is_in_backward = false;
    std::unordered_map<std::uint32_t, format::Ledger::Entry*> entries;
  };

  /// Older releases of torch give no times, so each action is then given one microsecond.
  [[nodiscard]] trace::Nanos time_of(const Action& action) const {
    const std::int64_t time =
        action.time_us > 0 ? action.time_us : &action - snapshot_.actions.data();
    return 1000 * std::min(time, json::kMaxTime / 1000);
  }

  Device& device_of(std::int64_t number) {
    const auto [entry, is_new] = devices_.try_emplace(number);
    if (is_new)
      entry->second.book =
          replay_.ledger.book_of(fmt::format("cuda:{}", std::clamp<std::int64_t>(number, 0, 9999)));
    return entry->second;
  }

  format::Ledger::Entry& entry_of(Device& device, const Action& action) {
    const auto make = [&] {
      format::HolderKey key = sites_.key_of(action.stack, action.kind == Kind::kAllocation);
      key.account = device.book->number;
      key.is_earlier =
          snapshot_.stacks[action.stack].empty() && action.kind == Kind::kLiving ? 1 : 0;
      return replay_.ledger.entry_for(key);
    };
    if (action.kind == Kind::kLiving) return *make();
    format::Ledger::Entry*& known = device.entries[action.stack];
    return *(known != nullptr ? known : known = make());
  }

  /// Adds the blocks that predate the history: those freed or still alive but never seen allocated.
  void add_what_was_before(std::span<const Action> living, std::span<const Action> history,
                           format::Ticks time) {
    std::unordered_set<std::uint64_t> seen;
    for (const auto& [number, bytes] : snapshot_.reserved) device_of(number).reserved = bytes;
    for (const Action& action : history) {
      Device& device = device_of(action.device);
      if (action.kind == Kind::kReservation) device.reserved -= action.bytes;
      if (action.kind != Kind::kAllocation && action.kind != Kind::kRelease) continue;
      if (!seen.insert(action.address).second || action.kind != Kind::kRelease ||
          device.book == nullptr)
        continue;
      replay_.ledger.allocate(
          *replay_.ledger.entry_for({.account = device.book->number, .is_earlier = 1}),
          action.address, action.bytes, time);
    }
    for (const Action& block : living) {
      Device& device = device_of(block.device);
      if (device.book != nullptr && !seen.contains(block.address))
        replay_.ledger.allocate(entry_of(device, block), block.address, block.bytes, time);
    }
    for (auto& [number, device] : devices_) device.most_reserved = device.reserved;
  }

  void take(const Action& action) {
    Device& device = device_of(action.device);
    if (device.book == nullptr) return;
    if (action.kind == Kind::kAllocation) {
      format::Ledger::Entry& entry = entry_of(device, action);
      device.is_in_backward =
          entry.figures->key.phase == static_cast<std::uint8_t>(trace::Phase::kBackward);
      replay_.ledger.allocate(entry, action.address, action.bytes,
                              Replay::ticks_of(time_of(action)));
    } else if (action.kind == Kind::kRelease) {
      replay_.ledger.release(action.address, device.is_in_backward);
    } else if (action.kind == Kind::kReservation) {
      device.most_reserved = std::max(device.most_reserved, device.reserved += action.bytes);
    } else {
      device.refused = action.bytes;
      device.unused = device.reserved - device.book->bytes;
    }
  }

  const Snapshot& snapshot_;
  trace::Names& names_;
  Sites sites_;
  Replay replay_;
  std::map<std::int64_t, Device> devices_;
};

}  // namespace

bool is_snapshot(json::Stream& stream) {
  const std::string_view head = stream.ahead(512);
  const auto has = [head](std::string_view text) {
    return head.find(text) != std::string_view::npos;
  };
  return is_pickle(stream) && (has("device_traces") || (has("segments") && has("total_size")));
}

std::unique_ptr<trace::Part> read_snapshot(json::Stream& stream, std::string_view file_name) {
  const std::string bytes = read_whole(stream, kMostSnapshotBytes, "a memory snapshot",
                                       "Give _record_memory_history a lower max_entries");
  if (!flight::is_whole_pickle(bytes))
    throw json::BadInput("the memory snapshot is cut off", "Copy or dump it again");
  if (unpickle == nullptr) throw json::BadInput("it is a pickle", "Read it through Python");
  const Snapshot snapshot = unpickle(bytes);
  auto part = std::make_unique<SnapshotPart>();
  trace::Process& process = part->processes.emplace_back();
  process.name = trace::valid_utf8(file_name);
  // Any other number in its name is as likely a step or a date.
  if (file_name.find("rank") != std::string_view::npos)
    process.rank = flight::rank_in_name(file_name);
  Converter(snapshot, part->names).run(process);
  return part;
}

}  // namespace tracewick::readers::memory
